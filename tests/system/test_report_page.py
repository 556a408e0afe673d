"""The HTML report, in headless Chromium."""
import re

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from harness.snapshots import HOSTILE_NAMES, Snapshot, hostile, report, service


class Page:
    def __init__(self, browser, directory):
        self.browser, self.directory = browser, directory

    def open(self, snapshot, *options):
        self.source = report(snapshot.save(self.directory / "snapshot"), "html", *options)
        (self.directory / "page.html").write_text(self.source, encoding="utf-8")
        self.browser.get((self.directory / "page.html").as_uri())

    def __getitem__(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def frames(self):
        """In drawing order; `left` and `width` are in percent of the graph."""
        return self.browser.execute_script("""
            const area = document.getElementById("flame").getBoundingClientRect();
            return [...document.querySelectorAll(".frame")].map((frame) => {
              const box = frame.getBoundingClientRect();
              return {name: frame.textContent, top: box.top - area.top, height: box.height,
                      left: Math.round(100 * (box.left - area.left) / area.width),
                      width: Math.round(100 * box.width / area.width),
                      inside: box.bottom <= area.bottom, match: frame.classList.contains("match"),
                      colour: getComputedStyle(frame).backgroundColor.match(/\\d+/g).map(Number)};
            });""")

    def by_name(self, key):
        return {frame["name"]: frame[key] for frame in self.frames() if frame["name"]}

    def frame(self, name):
        return self.browser.find_element(By.XPATH, f"//div[@id='flame']/div[text()='{name}']")

    def rows(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0] + ' tr:has(td)')].map((row) =>"
            " [...row.cells].map((cell) => cell.firstChild?.textContent))", selector)

    def choose(self, selector, text):
        Select(self[selector]).select_by_visible_text(text)


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for argument in ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                     "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND",
                     "--remote-debugging-pipe", "--window-size=1280,900"]:
        options.add_argument(argument)
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as driver:
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    """Afterwards requires that the page raised no error and asked for nothing from outside."""
    yield Page(browser, tmp_path)
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_widths_follow_weights_and_zoom_returns(page):
    page.open(service())
    assert not re.search("https?:|url\\(", page.source)
    whole = page.frames()
    widths, lefts = page.by_name("width"), page.by_name("left")
    assert [widths[name] for name in ["all", "app", "serve", "parse", "search"]] == [
        100, 97, 90, 60, 30]
    assert lefts["search"] == lefts["parse"] + 60 == lefts["serve"] + 60
    colours = page.by_name("colour")
    assert colours["sys_write"][2] > colours["sys_write"][0]
    assert colours["write"][2] < colours["write"][0]

    ActionChains(page.browser).move_to_element(page.frame("serve")).perform()
    assert page["#tooltip"].text == "serve\n90.0% total, 0.0% self\n90 samples, 90 ms of CPU"
    page.frame("serve").click()
    assert page.by_name("width") == {"all": 100, "app": 100, "main": 100, "serve": 100,
                                     "parse": 67, "search": 33}
    page["#reset"].click()
    assert page.frames() == whole


def test_search_counts_a_recursive_stack_once(page):
    page.open(service())
    page["body"].send_keys("/")
    page.browser.switch_to.active_element.send_keys("SEAR")
    assert [frame["name"] for frame in page.frames() if frame["match"]] == ["search"] * 3
    assert page["#matched"].text == "30.0% matched"
    page["#search"].send_keys(Keys.ESCAPE)
    assert not any(page.by_name("match").values())
    page["#search"].send_keys("[cut")
    assert page["#matched"].text == "2.0% matched"
    page["#chart-self .searchable"].click()
    assert page["#matched"].text == "60.0% matched"


def test_event_and_task_can_be_chosen(page):
    page.open(service(), "--event", "page-faults")
    assert page.by_name("width")["grow"] == 100
    assert not page["#task"].is_displayed()
    page.choose("#event", "cpu")
    page.choose("#task", "web.query")
    assert page.by_name("width") == dict.fromkeys(["all", "app", "main", "serve", "search"], 100)
    page.choose("#event", "memloads")
    assert "parse" not in page.by_name("width")
    page.choose("#task", "all samples")
    assert page.by_name("width")["search"] == 90
    assert page["#chart-self h2"].text == "Functions that wait longest for memory"


def test_the_charts_are_those_of_the_text_report(page):
    page.open(service())
    assert page["#reading"].text.startswith("Mainly backend bound (51%) > memory bound (39%)")
    assert ["backend_bound", "51.0%", "20%"] in page.rows("#topdown")
    assert page.rows("#chart-self")[:2] == [["parse", "60.0%", "60"], ["search", "30.0%", "30"]]
    assert page.rows("#chart-total")[0] == ["main", "95.0%", "95"]
    assert [row[-1] for row in page.rows("#latency-memloads")] == ["1,500", "60", "1,500", "256"]
    assert page["#latency-memloads .bucket[title='up to 256: 66.7%']"].is_displayed()
    for kind, largest in [("probe", "600 ns"), ("tasks", "150 ms"), ("task_memloads", "1,500")]:
        assert page.rows(f"#latency-{kind}")[0][-1] == largest


def test_a_diff_colours_what_grew_and_shrank(page, tmp_path):
    before = service(parsing=20, searching=60).stack("main;retired", 10).save(tmp_path / "before")
    page.open(service(), "--diff", before)
    redness = {name: red - blue for name, (red, _, blue) in page.by_name("colour").items()}
    assert redness["parse"] > 50 and redness["search"] < -50 and redness["reply"] == 0
    assert ["retired", "0.0%", "0", "−10.0"] in page.rows("#chart-changes")
    assert "retired" not in redness
    page.choose("#side", "baseline")
    assert [page.by_name("width")[name] for name in ["parse", "retired"]] == [20, 10]


def test_the_deepest_stack_is_readable_and_in_order(page):
    names = [f"level_{(level * 37) % 256}" for level in range(256)]
    page.open(Snapshot().stack(names, 1))
    frames = page.frames()
    assert [frame["name"] for frame in frames] == ["all", "app", *names]
    assert all(frame["height"] >= 16 and frame["inside"] for frame in frames)
    assert all(below["top"] >= above["top"] + above["height"]
               for above, below in zip(frames, frames[1:]))
    page.frame(names[-1]).click()
    assert page["#reset"].is_enabled()
    assert page.browser.execute_script(
        "return arguments[0].getBoundingClientRect().top >= 0", page["#reset"])


def test_names_stay_text(page):
    page.open(hostile())
    shown = set(HOSTILE_NAMES.values())
    assert set(page.by_name("width")) == shown | {"all"}
    assert {row[0] for row in page.rows("#chart-self")} == shown
    frames_by_event = page.browser.execute_script("""
        const choice = document.getElementById("event");
        return [...choice.options].reverse().map((option) => {
          option.selected = true;
          choice.dispatchEvent(new Event("change"));
          return [option.textContent, document.querySelectorAll(".frame").length];
        });""")
    assert dict(frames_by_event) == {**dict.fromkeys(shown, 3), "cpu": 1 + 3 * len(shown)}
    image = page["#flame"].find_element(By.XPATH, "div[starts-with(text(), '<img')]")
    ActionChains(page.browser).move_to_element(image).perform()
    assert page["#tooltip strong"].text.startswith("<img src=x")
    assert page.browser.title.startswith("cpustall")
    assert len(page.browser.find_elements(By.CSS_SELECTOR, "script, img")) == 2


def test_a_huge_profile_is_thinned_and_says_so(page):
    made = Snapshot().stack("main;hot", 10**6)
    for branch in range(1100):
        made.stack(["main", f"cold_{branch}", *["step"] * 200], 1)
    page.open(made)
    assert len(page.source) < 200_000
    assert "left out" in page["#event-summary"].text
    assert page.by_name("width")["hot"] == 100


def test_a_recording_without_stacks_still_draws(page):
    page.open(Snapshot().latency("probe", "local-node-0", [100]))
    assert not page["#profile"].is_displayed()
    assert "Not measured" in page["#topdown"].text
    assert page.rows("#latency-probe")[0][1:] == ["100 ns"] * 4
