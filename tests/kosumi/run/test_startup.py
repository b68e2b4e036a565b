import pytest

from go_engine.common.errors import KosumiError
from go_engine.network.shape import NetworkShape
from kosumi.config.loading import read_preset
from kosumi.model_loading import load_model
from kosumi.monitoring.status import read_status
from kosumi.run.startup import RunRequest, open_run, resolve_run_config
from learner.checkpoint import Checkpoint, TrainState
from tests.support.programs import SMALL_MODEL_PATH, invoke_cli, read_directory_tree


def start_run(directory, preset="tiny5", origin=None, **overrides):
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    base = preset and read_preset(preset)
    with open_run(RunRequest(directory, base, overrides, origin)) as context:
        return context


@pytest.fixture
def run(tmp_path):
    return start_run(tmp_path / "run").run


def test_changed_settings_are_stored_and_recorded(run):
    seed = run.load_config().seed
    changed = start_run(run.path, None, selfplay__search__visits=32, replay__window_start=2000)
    assert changed.changes["selfplay.search.visits"] == (8, 32)
    resumed = start_run(run.path, None)
    assert (resumed.config.selfplay.search.visits, resumed.config.seed) == (32, seed)
    recorded = [list(entry["changes"].values()) for entry in run.starts.read_entries()]
    assert recorded == [[], [[8, 32], [5000, 2000]], []]
    assert len({0, changed.start_id, resumed.start_id}) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model__network__channels": 8}, "--run NEW --set model.network.channels=8"),
        ({"model__network__blocks": 2, "model__network__block": "plain"}, "kosumi distill"),
        ({"model__size": 7}, "--from"),
        ({"origin": SMALL_MODEL_PATH}, "needs a new directory"),
        ({"selfplay__backend": "cuda"}, "auto uses each GPU"),
        ({"anchor__opponent": "gtp:no-such-engine"}, "no-such-engine"),
    ],
)
def test_invalid_resume_is_rejected_and_changes_no_file(run, arguments, message):
    before = read_directory_tree(run.path)
    with pytest.raises(KosumiError, match=message):
        start_run(run.path, **arguments)
    assert read_directory_tree(run.path) == before


def test_run_from_a_model_takes_its_network_and_resumes_by_the_same_command(tmp_path, small_model):
    for _ in range(2):
        config = start_run(tmp_path, origin=SMALL_MODEL_PATH).config
        assert config.model.network == small_model.spec.network
    initial_model = load_model(tmp_path)
    assert (initial_model.spec.size, initial_model.graph) == (5, small_model.graph)


def test_run_from_a_model_never_uses_the_stages_of_a_preset(tmp_path):
    for preset in (None, "fast19", None):
        assert start_run(tmp_path, preset, SMALL_MODEL_PATH).config.stages == ()


def test_larger_network_is_accepted_on_resume_and_can_be_undone_until_it_is_stored(run):
    context = start_run(run.path, None, model__network__blocks=9)
    assert context.changes == {"model.network.blocks": (1, 9)}
    assert start_run(run.path, None, model__network__blocks=2).config.model.network.blocks == 2


def test_grown_run_resumes_by_its_first_command_and_rejects_a_smaller_network(run):
    run.save_checkpoint(Checkpoint(TrainState(), b"", NetworkShape(4, 16, 16)), keep_count=2)
    assert start_run(run.path).changes == {}
    config, _ = resolve_run_config(RunRequest(run.path, None, {}))
    assert config.model.network.blocks == 4
    assert "model.network.blocks = 4 " in invoke_cli("config", "blocks", "--run", run.path)
    with pytest.raises(KosumiError, match="blocks cannot change from 4 to 3"):
        start_run(run.path, model__network__blocks=3)


def test_preset_with_newer_planes_and_heads_resumes_a_run_with_the_older_ones(tmp_path):
    older = {"model.network.planes": "tactical", "model.network.heads": "pooled"}
    newer = {"model.network.planes": "extended", "model.network.heads": "score"}
    start_run(tmp_path, **older)
    with open_run(RunRequest(tmp_path, read_preset("tiny5") | newer, {})) as context:
        assert context.changes == {}
    with pytest.raises(KosumiError, match="planes cannot change"):
        start_run(tmp_path, **newer)


def test_run_from_a_model_can_grow_it_but_not_shrink_it(tmp_path, small_model):
    with pytest.raises(KosumiError, match="cannot shrink"):
        start_run(tmp_path, origin=SMALL_MODEL_PATH, model__network__blocks=1)
    for _ in range(2):
        context = start_run(tmp_path, origin=SMALL_MODEL_PATH, model__network__blocks=50)
        assert context.config.model.network.blocks == 50
        assert context.best_model.spec.network == small_model.spec.network


def test_directory_with_other_files_is_rejected(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "mine.txt").touch()
    with pytest.raises(KosumiError, match="empty directory"):
        start_run(tmp_path)


def test_corrupt_best_model_is_replaced_by_the_previous_one(run):
    run.get_model_path(1).write_bytes(b"")
    assert "000001.kosumi" in start_run(run.path).problems[0]
    assert load_model(run.path).graph == load_model(run.get_model_path(0)).graph


def test_run_without_a_valid_model_is_rejected_and_unchanged(run):
    run.get_model_path(0).write_bytes(b"")
    before = read_directory_tree(run.path)
    with pytest.raises(KosumiError, match="no valid model"):
        start_run(run.path, learner__batch=8)
    assert read_directory_tree(run.path) == before


def test_status_distinguishes_a_starting_run_from_a_killed_one(tmp_path):
    with open_run(RunRequest(tmp_path, read_preset("tiny5"), {})) as context:
        status = read_status(context.run)
        assert (status.is_live, status.snapshot.reason) == (True, "starting Ray")
    status = read_status(context.run)
    assert not status.is_live
    assert "unexpectedly" in status.snapshot.reason
