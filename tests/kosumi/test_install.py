"""Installs into new environments, which borrow the libraries of the running one."""

import json
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.support.programs import ROOT, assert_rejected, require_program

OFFLINE_FLAGS = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
STORED_RUN = ROOT / "tests/compatibility/release-0.18/run"
STORED_ONNX_MODEL = ROOT / "tests/compatibility/release-0.18/models/residual.onnx"


def run_command(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def find_dependencies(distribution):
    """Return the installed distributions that `distribution` requires, transitively, by name."""
    dependencies = {}
    for requirement in map(Requirement, distribution.requires or []):
        if requirement.marker is None or requirement.marker.evaluate():
            dependency = metadata.distribution(requirement.name)
            dependencies |= {dependency.name: dependency} | find_dependencies(dependency)
    return dependencies


class Environment:
    """A virtual environment and a working directory, both outside the checkout."""

    def __init__(self, directory):
        venv.create(directory / "env")
        self.directory = directory
        self.python = directory / "env/bin/python"
        self.kosumi = directory / "env/bin/kosumi"
        [self.site_packages] = directory.glob("env/lib/*/site-packages")

    def install(self, source):
        """Build a wheel from `source`, and install it without its dependencies."""
        pip = [sys.executable, "-m", "pip"]
        run_command(*pip, "wheel", *OFFLINE_FLAGS, "--wheel-dir", self.directory, source)
        [wheel] = self.directory.glob("*.whl")
        install = "install", "--force-reinstall", *OFFLINE_FLAGS
        run_command(*pip, "--python", self.python, *install, wheel)
        code = "import kosumi; print(kosumi.__file__)"
        module_path = run_command(self.python, "-c", code, cwd=self.directory)
        assert module_path.startswith(str(self.site_packages))

    def find_dependencies(self):
        [kosumi] = metadata.distributions(name="kosumi", path=[str(self.site_packages)])
        return find_dependencies(kosumi)

    def link_libraries(self, distributions):
        paths = {
            distribution.locate_file(file.parts[0])
            for distribution in distributions
            for file in distribution.files
            if file.parts[0] not in ("..", "__pycache__")
        }
        for path in paths:
            (self.site_packages / path.name).symlink_to(path)

    def link_all_libraries(self):
        # A nested .pth file is not read, so this omits the checkout's editable install.
        (self.site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    def run_kosumi(self, *arguments, input=""):
        return run_command(self.kosumi, *arguments, input=input, cwd=self.directory)

    def assert_gtp_plays(self, *options):
        assert self.run_kosumi("gtp", *options, input="1 genmove b\n").startswith("=1 ")


def assert_playing_works(environment):
    assert environment.run_kosumi("--version").startswith("kosumi ")
    assert "train" in environment.run_kosumi("--help")
    environment.assert_gtp_plays()
    environment.assert_gtp_plays("--model", STORED_ONNX_MODEL, "--visits", "8")
    user_input = "e5\nhint\nestimate\nsave game.sgf\n"
    assert "Kosumi plays" in environment.run_kosumi("play", "--level", "1", input=user_input)
    assert "Black" in environment.run_kosumi("review", "game.sgf", "--visits", "4")
    query = {"id": "1", "moves": [], "boardXSize": 9, "boardYSize": 9, "rules": "japanese"}
    response = environment.run_kosumi("analysis", "--visits", "4", input=f"{json.dumps(query)}\n")
    assert json.loads(response)["moveInfos"]
    match_options = "--games", "2", "--visits", "4", "--json"
    summary = environment.run_kosumi("match", STORED_RUN, "random", *match_options)
    assert json.loads(summary)["games"] == 2
    summary = environment.run_kosumi("tournament", STORED_RUN, "random", *match_options)
    assert len(json.loads(summary)["ratings"]) == 2


def assert_training_names_the_full_install(environment):
    for command in ("train --run new", "init --out new", "gtp --backend cpu"):
        result = subprocess.run(
            [environment.kosumi, *command.split()],
            input="",
            capture_output=True,
            text=True,
            cwd=environment.directory,
        )
        assert_rejected(result, "`pip install .`")
        assert not (environment.directory / "new").exists()


def assert_training_works(environment):
    environment.run_kosumi("train", "--run", "run", "--preset", "tiny5", "--minutes", "0.6")
    assert list(environment.directory.glob("run/games/*.shard"))
    environment.assert_gtp_plays("--model", "run")
    environment.run_kosumi("report", "--run", "run")


@pytest.mark.slow
def test_player_install_plays_and_upgrades_to_the_full_install(verified_launcher, tmp_path):
    environment = Environment(tmp_path)
    environment.install(ROOT / "player")
    dependencies = environment.find_dependencies()
    assert not dependencies.keys() & {"ray", "torch"}
    files = [file.locate() for library in dependencies.values() for file in library.files]
    assert sum(file.stat().st_size for file in files) < 550e6  # 600 MB, less pip and Kosumi
    environment.link_libraries(dependencies.values())
    assert_playing_works(environment)
    assert_training_names_the_full_install(environment)

    environment.install(ROOT)
    assert environment.find_dependencies().keys() >= {*dependencies, "ray", "torch"}
    environment.link_all_libraries()
    assert_training_works(environment)


@pytest.mark.slow
def test_install_from_git_trains_and_plays(verified_launcher, tmp_path):
    require_program("git")
    environment = Environment(tmp_path)
    environment.install(f"git+{ROOT.as_uri()}")
    environment.link_all_libraries()
    environment.assert_gtp_plays()
    assert_training_works(environment)
