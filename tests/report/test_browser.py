"""The pages in headless Chromium, opened as files."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from numabench.report.folder import write_results
from numabench.report.pages.side_by_side import sides_of, write_side_by_side
from numabench.store.records import Failure
from tests.support.bench import require
from tests.support.invented import AWKWARD, InventedRun, invent, with_gpus
from tests.support.machines import machine

pytestmark = pytest.mark.rig

STEP_MS = {"remote": 120, "card": 9, "pair": 30, "baseline": 1000}
VARIANTS = {
    "remote": {"cpus": "socket:0", "memory": "remote"},
    "card": {"device": "gpu:1", "cpus": "socket:1", "inter_op": 1, "env.A": "<i> & 'é'"},
    "pair": {"instances": "per-socket"},
}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    awkward = {"name": AWKWARD[0], "variants": {n: {"env.A": n} for n in AWKWARD}}
    odd = replace(
        machine(nodes=2, cores=16, memoryless=[1], cpuless=2), allowed_cpus=frozenset({3})
    )
    runs = {
        "usual": invent({"variants": VARIANTS}, lambda v: STEP_MS[v.name], with_gpus((0, 1, None))),
        "awkward": invent(awkward, lambda v: 5 if v.name == AWKWARD[0] else 10, odd),
        "interrupted": InventedRun({"variants": VARIANTS}),
    }
    runs["awkward"].add(Failure(AWKWARD[-1], f"{AWKWARD[0]}\n{AWKWARD[-1]}"))
    stored = [run.stored(folder / name) for name, run in runs.items()]
    for run in stored:
        write_results(run, folder / f"{run.folder.name}.html")
    write_side_by_side(sides_of(stored, None), folder / "several.html")
    return folder


@pytest.fixture(scope="module")
def browser():
    require(shutil.which("chromium"), "needs Debian's chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, pages):
    """Fails the test if the page complains, opens a dialog, or asks for anything."""
    context, faults = browser.new_context(offline=True), []
    context.grant_permissions(["clipboard-read", "clipboard-write"])

    def visit(name):
        page, url = context.new_page(), (pages / f"{name}.html").as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda r: r.url.startswith((url, "data:")) or faults.append(r.url))
        page.goto(url)
        return page

    yield visit
    context.close()
    assert not faults


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


@pytest.mark.parametrize("name", ["usual", "awkward", "interrupted", "several"])
def test_a_page_needs_nothing_and_fits_a_phone_and_a_sheet(visit, name):
    page = visit(name)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    page.set_viewport_size({"width": 360, "height": 700})
    assert not overflows(page)
    page.set_viewport_size({"width": 718, "height": 1000})  # A4, within its margins.
    page.emulate_media(media="print")
    assert not overflows(page)


def test_dark_mode_is_for_the_screen_only(visit):
    page = visit("usual")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 20, 20)")
    expect(page.locator("img.plot").first).not_to_have_css("filter", "none")
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator("img.plot").first).to_have_css("filter", "none")


def test_columns_sort_by_value_with_unknowns_last(visit):
    table = visit("usual").locator("table").first
    names = table.locator("tbody td:first-child")

    def after_click(heading):
        table.locator("th button").get_by_text(heading, exact=True).click()
        return names.all_inner_texts()

    assert after_click("step ms") == ["card", "pair", "remote", "baseline"]
    assert after_click("step ms") == ["baseline", "remote", "pair", "card"]
    assert after_click("variant") == ["baseline", "card", "pair", "remote"]
    assert after_click("speed-up") == ["baseline", "remote", "pair", "card"]
    assert after_click("GPU MiB")[0] == after_click("GPU MiB")[0] == "card"


def test_the_button_copies_the_recipe(visit):
    page = visit("usual")
    button = page.locator("button.copy").first
    button.click()
    expect(button).to_have_text("Copied")
    run = invent({"variants": VARIANTS}, topology=with_gpus((0, 1, None)), rounds=1)
    [recipe] = [variant.recipe for variant in run.summary().variants if variant.name == "card"]
    assert page.evaluate("navigator.clipboard.readText()") == recipe.shell


def test_a_name_in_the_table_opens_its_recipe(visit):
    page = visit("usual")
    recipe = page.get_by_text("--membind=1").first
    expect(recipe).to_be_hidden()
    page.get_by_role("link", name="remote").click()
    expect(recipe).to_be_visible()


def test_the_machine_shows_the_variant_that_is_picked(visit):
    drawing = visit("usual").locator(".machine")

    def state():
        sockets = drawing.locator(".socket").all()
        return (
            [[s.locator(f"[data-instance='{n}']").count() for n in (0, 1)] for s in sockets],
            [text.partition(", ")[2] for text in drawing.locator(".pages").all_inner_texts()],
            [text.split()[1] for text in drawing.locator(".gpu.used").all_inner_texts()],
        )

    winner = ([[0, 0], [8, 0]], ["", "100% of its pages"], ["1"])
    assert state() == winner
    drawing.locator("select").select_option("remote")
    assert state() == ([[8, 0], [0, 0]], ["", "100% of its pages"], [])
    drawing.locator("select").select_option("pair")
    assert state() == ([[8, 0], [0, 8]], ["50% of its pages"] * 2, [])
    drawing.locator("select").select_option("card")
    assert state() == winner


def test_users_text_stays_text(visit):
    page = visit("awkward")
    assert page.locator("h1").text_content() == AWKWARD[0]
    assert page.locator(".answer").text_content().startswith(f"Use {AWKWARD[0]}: ")
    shown = page.locator("table").first.locator("td:first-child").all_text_contents()
    assert set(shown) == {"baseline", *AWKWARD[:-1]}
    assert page.locator("script").count() == 1
    assert page.locator("img:not(.plot)").count() == 0
