"""The pages, in headless Chromium."""

import json
import os
import shutil

import pytest
from test_explain import GOLD

pytestmark = pytest.mark.slow

HOSTILE = ["<script>a</script>", "</svg><img/src=x>", '"&amp;{{1}}']


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromedriver"):
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("needs Debian's chromium and chromium-driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless window-size=1200,900 disable-dev-shm-usage disable-background-networking no-first-run"
    flags += " disable-component-update disable-sync disable-quic" + " no-sandbox" * (os.geteuid() == 0)
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def assert_sound(browser, scripts):
    """Nothing failed or was fetched, users' words are text, and a phone scrolls only tables and trees."""
    assert not browser.get_log("browser")
    assert not browser.execute_script("return performance.getEntriesByType('resource')")
    assert (len(find(browser, "script")), find(browser, "img")) == (scripts, [])
    assert browser.title.endswith("ctdist")
    assert set(HOSTILE) <= {text.get_property("textContent") for text in find(browser, "svg text")}
    browser.set_window_size(500, 900)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    browser.set_window_size(1200, 900)


def test_choosing_a_span_shows_its_tests(browser, ctdist, model, tmp_path):
    (tmp_path / "gold").write_text(GOLD)
    page = tmp_path / "a page.html"
    said = ctdist(
        "explain", "--model", model, "--gold", tmp_path / "gold", "--span", "bank sold", "--html", page
    )
    browser.get(page.as_uri())

    def shown():
        (panel,) = (panel for panel in find(browser, "#tests > div") if panel.is_displayed())
        return panel

    assert "✗ Crossing" in shown().text
    printed = [
        " ".join(line.split()[1::-1] + line.split()[2:]) for line in said.split("\n\n")[1].splitlines()[1:]
    ]
    assert [row.text for row in shown().find_elements("tag name", "tr")] == printed
    assert (len(find(browser, "#chart button")), len(find(browser, "#chart .chosen"))) == (20, 5)
    find(browser, "#chart [data-span='0-3']")[0].click()
    assert shown().text.startswith("The old bank\n") and "✓ Correct" in shown().text
    find(browser, "#chart [data-span='1-3']")[0].send_keys("\n")
    assert shown().text.startswith("old bank\n")
    node = find(browser, "#tree [data-span]")[1]
    node.find_element("tag name", "text").click()
    assert shown().get_attribute("id") == "span-" + node.get_attribute("data-span")


def test_a_sentence_stays_text(browser, ctdist, model, tmp_path):
    given = ["--tokenized", "--tests", "A <b> C", " ".join(["the", *HOSTILE, "said"])]
    ctdist("explain", "--model", model, "--html", tmp_path / "page.html", *given)
    browser.get((tmp_path / "page.html").as_uri())
    assert find(browser, "h1")[0].text == given[-1] and not find(browser, "b")
    assert_sound(browser, scripts=1)


def test_the_report_shows_its_figures_and_its_gold_as_text(browser, ctdist, model, text, tmp_path):
    words = " ".join(f"({word} {word})" for word in HOSTILE)
    (tmp_path / "gold").write_text(f"(S (<i>NP {words}) (VP (V is) (N here)))\n{GOLD}")
    steps = "--realfake.steps 2 --refine.steps 2 --distill.steps 2 --restarts 2".split()
    out = tmp_path / "<img src=x>"
    ctdist(
        "run",
        "--corpus",
        text,
        "--realfake.encoder",
        model,
        "--gold",
        tmp_path / "gold",
        *steps,
        "--out",
        out,
    )
    browser.get((out / "report.html").as_uri())
    report = json.loads((out / "report.json").read_text())
    for row, parser in zip(find(browser, "#f1 tr")[1:], report["parsers"], strict=True):
        assert row.text.startswith(f"{parser['name']} {parser['sentence_f1']:.1f} ")
    assert len(find(browser, "#curves svg")) == len(report["curves"])
    assert all(
        find(browser, f"{table} td") for table in ("#restarts", "#lengths", "#recall", ".tests", "#crossing")
    )
    assert not find(browser, "i")
    assert_sound(browser, scripts=0)
