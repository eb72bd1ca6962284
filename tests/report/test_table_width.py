"""The table of variants on a laptop's screen."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.summarise import summarise
from numabench.report.pages.run_page import render_page
from tests.support.bench import require
from tests.support.invented import invent, with_gpus


@pytest.mark.rig
def test_no_column_is_cut_off_at_1300_pixels(tmp_path):
    require(shutil.which("chromium"), "needs Debian's chromium")
    sweep = {"cpus": "socket:*", "device": "gpu:*", "memory": ["interleave"]}
    scenario = {"sweep": sweep, "vary": {"grappler.arithmetic_optimization": [False]}}
    run = invent(scenario, lambda v: 0.01 if v.gpus else 12, with_gpus()).stored(tmp_path / "run")
    evidence = Evidence(run)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1300, "height": 900})
        page.set_content(render_page(summarise(evidence), evidence, []))
        assert page.locator("table").first.locator("th").count() >= 13
        hidden = "boxes => boxes.map(box => box.scrollWidth - box.clientWidth)"
        assert set(page.locator(".scroll").evaluate_all(hidden)) == {0}
