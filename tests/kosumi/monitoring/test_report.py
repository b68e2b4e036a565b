import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from evaluator.history import MatchRecord
from evaluator.match import MatchScore
from kosumi.config.loading import read_preset
from kosumi.monitoring.report.page import render_report
from kosumi.run.directory import RunDirectory
from kosumi.run.startup import RunRequest, open_run
from replay.shards import read_games
from tests.support.programs import require_program, run_kosumi


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    offline_flags = (
        "disable-background-networking disable-component-update disable-sync disable-quic"
    )
    for flag in ["headless", "disable-gpu", "no-first-run", *offline_flags.split()]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(
        options, webdriver.ChromeService(require_program("chromedriver"))
    ) as driver:
        yield driver


def test_report_renders_for_a_run_without_games(tmp_path):
    with open_run(RunRequest(tmp_path, read_preset("tiny5"), {})) as context:
        assert "<dt>Games</dt><dd>0</dd>" in render_report(context.run)


@pytest.mark.slow
def test_report_escapes_text_and_replays_games_in_a_browser(finished_run, tmp_path, browser):
    markup = "<img src=x onerror=document.title=1>"
    run = RunDirectory(shutil.copytree(finished_run.run.path, tmp_path / markup))
    run.record_match(MatchRecord(5, 5, 1, f"gtp:</table>{markup}", MatchScore(1, 1)))
    assert run_kosumi("report", "--run", run.path, "--out", tmp_path / "page.html").returncode == 0
    browser.get((tmp_path / "page.html").as_uri())

    def find_elements(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    assert find_elements("h1")[0].text == markup
    assert markup in find_elements("table")[0].text
    assert not find_elements("img")
    titles = " ".join(caption.text for caption in find_elements("figcaption"))
    for title in ("Elo", "gate", "anchor", "Policy loss", "fresh", "trained", "Games per second"):
        assert title in titles
    assert find_elements(".chart polygon")[0].size["height"] > 20

    games = Select(find_elements("#game")[0])
    games.select_by_index(len(games.options) - 1)
    find_elements("#move")[0].send_keys(Keys.HOME)
    find_elements("#forward")[0].click()
    assert (len(find_elements(".stone")), find_elements("#caption")[0].text[:8]) == (1, "1. Black")
    find_elements("#move")[0].send_keys(Keys.END)
    assert len(find_elements(".stone")) == np.count_nonzero(
        next(read_games(run.games_directory))[1].to_game().stones
    )
    assert not browser.get_log("browser")
    assert not browser.execute_script("return performance.getEntriesByType('resource')")
