"""The HTML report in headless Chromium. Firefox takes the tests that are marked for both, and all
of them with CPUSTALL_FIREFOX_ALL=1."""
import os
import re

import pytest

from harness.browsers import chromium, firefox
from harness.command import cpustall
from harness.page import (BACKSPACE, DOWN, ENTER, ESCAPE, LEFT, PRESS, RELEASE, RIGHT, ROW_PX,
                          SHIFT, TAB, Page, move_to, page_data)
from harness.processes import wait_for
from harness.programs import compile_program
from harness.snapshots import EPOCH, HOSTILE_NAMES, Snapshot, deploy, hostile, report, service


def in_both(test):
    test.browsers = ["chromium", "firefox"]
    return test


def pytest_generate_tests(metafunc):
    usual = ["chromium", "firefox"] if os.environ.get("CPUSTALL_FIREFOX_ALL") else ["chromium"]
    metafunc.parametrize("browser", getattr(metafunc.function, "browsers", usual), indirect=True,
                         scope="module")


@pytest.fixture(scope="module")
def browser(request, tmp_path_factory):
    with (chromium() if request.param == "chromium" else
          firefox(tmp_path_factory.mktemp("firefox"))) as started:
        yield started


@pytest.fixture
def page(browser, tmp_path):
    """Afterwards requires that the page raised no error and asked for nothing."""
    made = Page(browser, tmp_path)
    yield made
    assert made.complaints() == []


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return deploy(tmp_path_factory.mktemp("deploy"))


def minutes(first, end):
    return ["--since", f"@{EPOCH + 60 * first}", "--until", f"@{EPOCH + 60 * end}"]


def as_row(bar):
    name = next(bar[key] for key in ("function", "thread", "service", "task", "process")
                if key in bar)
    figures = [f"{bar['rate']:.3f}", f"{bar['percent']:.1f}%", f"{bar['samples']:,}"]
    if "baseline_rate" in bar:
        change = f"{bar['rate'] - bar['baseline_rate']:+.3f}".replace("-", "−")
        figures.insert(0, re.sub(r"^.0\.000", "0.000", change))
    return [name, *figures]


def check_against_json(page, path, *options, event="cpu"):
    """The page adds its own figures up, so the command is the judge of them."""
    expected = report(path, "json", "--top", "15", *options)["events"][event]
    assert re.match(f"{expected['samples']:,} samples? ·", page.text("#counts"))
    assert f"{expected['rate']:.3f}" in page.text("#rate")
    for chart in ["self", "total", "changes", "tasks", "services", "processes", "threads"]:
        rows = [as_row(bar) for bar in expected.get(chart, [])]
        alone = len(rows) == 1 and chart in ("services", "processes", "threads")
        repeats_self = chart == "total" and not expected["has_callers"]
        assert page.rows(f"#chart-{chart}") == ([] if alone or repeats_self else rows), chart


def redness(page):
    return {name: red - blue for name, (red, _, blue) in page.by_name("colour").items()}


def test_widths_follow_weights_and_zoom_narrows_everything(page):
    page.open(service())
    assert not re.search("https?:|url\\(", page.source)
    check_against_json(page, page.directory / "snapshot")
    whole = page.frames()
    widths, lefts = page.by_name("width"), page.by_name("left")
    assert [widths[name] for name in ["all", "app", "serve", "parse", "search"]] == [
        100, 97, 90, 60, 30]
    assert lefts["search"] == lefts["parse"] + 60 == lefts["serve"] + 60
    assert redness(page)["write"] > 0
    assert [red < 0 for name, red in redness(page).items() if name.startswith("sys_")] == [True]
    assert page.hover("parse") == (
        "parse\n0.600 CPUs · 60.0% of all · 60 samples · 60 ms of CPU · 60.0% self")

    page.click(".frame", "serve")
    assert page.by_name("width") == {"all": 100, "app": 100, "main": 100, "serve": 100,
                                     "parse": 67, "search": 33}
    assert page.text("#counts") == "90 samples · 90 ms of CPU · through serve"
    assert page.rows("#chart-self") == [["parse", "0.600", "66.7%", "60"],
                                        ["search", "0.300", "33.3%", "30"]]
    page.click("#reset")
    assert page.frames() == whole


def test_a_frame_too_narrow_for_a_label_is_painted_and_can_be_clicked(page):
    page.open(Snapshot().stack("a", 490).stack("b", 10).stack("c", 500))
    assert "b" not in page.by_name("width")
    assert page.run("""const canvas = document.getElementById("slivers");
                       const row = canvas.getContext("2d").getImageData(0, 2, canvas.width, 1).data;
                       return [0.48, 0.495, 0.51].map((at) =>
                         row[4 * Math.round(at * canvas.width) + 3]);""") == [0, 255, 0]
    area = page.box("#frames")
    page.point(move_to(area["x"] + 0.495 * area["width"], area["y"] + 2.5 * ROW_PX), PRESS, RELEASE)
    assert page.by_name("width") == {"all": 100, "app": 100, "b": 100}


def test_a_top_of_one_still_shows_the_busiest_service(page, host):
    page.open_path(host, "--top", "1")
    assert [row[0] for row in page.rows("#chart-services")] == ["web.service"]


def test_filters_and_ranges_give_what_the_command_gives(page, host):
    page.open_path(host)
    check_against_json(page, host)
    page.drag_columns(4, 3)
    check_against_json(page, host, *minutes(3, 5))
    assert "2027-01-15 08:03:00 to 08:05:00 UTC" in page.text("#counts")
    page.click_row("#chart-services", "web.service")
    check_against_json(page, host, *minutes(3, 5), "--cgroup", "web.service")
    assert [page.by_name("width")[name] for name in ["web", "parse", "render"]] == [100, 48, 48]
    assert page.text("#timeline-note").startswith("peak 3.100")
    page.choose("#thread", "gc")
    check_against_json(page, host, *minutes(3, 5), "--cgroup", "web.service", "--thread", "gc")
    assert page.by_name("width") == {"all": 100, "web": 100, "collect": 100}
    page.choose("#event", "wait")
    assert page.text("#empty") == "This view has no samples."
    page.click("#clear")
    check_against_json(page, host, *minutes(3, 5), event="wait")
    assert page.text("#timeline-title") == "Over time, in threads waiting"
    page.press("i")
    assert list(page.by_name("width")) == ["all", "commit", "main", "db"]


def test_a_range_can_be_compared_with_the_rest(page, host):
    page.open_path(host, address="#from=2027-01-15T08:04:00Z")
    page.click("#compare")
    rest = ["--diff", host, "--diff-until", f"@{EPOCH + 240}"]
    check_against_json(page, host, *minutes(4, 6), *rest)
    assert page.text("#rate") == "+2.000 CPUs, from 1.750 to 3.750"
    assert redness(page)["render"] > 50 and redness(page)["query"] == redness(page)["parse"] == 0
    assert [row[:2] for row in page.rows("#chart-time")] == [["render", "2.000"]]
    page.box("#chart-time")
    page.await_frame()
    for column, figure in [(3, "08:03:00 UTC: 0.000 CPUs"), (4, "08:04:00 UTC: 2.000 CPUs")]:
        page.point(move_to(*page.column(column, "#chart-time")))
        assert page.text("#tooltip").endswith(figure)


def test_time_that_was_not_measured_is_not_idle(page, tmp_path):
    (tmp_path / "gap").mkdir()
    for minute in (0, 1, 4):
        made = Snapshot(EPOCH + 60 * minute).stack("main", 60, period=10**9)
        made.save(tmp_path / "gap" / f"{minute}.json.zst")
    page.open_path(tmp_path / "gap")
    page.drag_columns(1, 4)
    assert page.text("#rate") == "1.000 CPUs on average"
    page.drag_columns(2, 3)
    assert not page.text("#rate") and "not measured in this range" in page.text("#counts")


def everything_shown(page):
    return page.run("""return [location.hash, document.querySelector("main").innerText,
        [...document.querySelectorAll("select, input")].map((one) => [one.value, one.checked])]""")


@in_both
def test_reload_back_and_a_link_bring_the_whole_view(page, host):
    page.open_path(host)
    views = [everything_shown(page)]
    for step in [lambda: page.choose("#service", "web.service"), lambda: page.drag_columns(3, 5),
                 lambda: page.click("#compare"), lambda: page.click("#inverted"),
                 lambda: page.click(".frame", "render"), lambda: page.press("/mai")]:
        step()
        views.append(everything_shown(page))
    assert len({text for _, text, _ in views}) == len(views)
    assert list(page.by_name("width")) == ["all", "render", "main", "web"]
    page.browser.reload()
    page.await_drawn()
    assert everything_shown(page) == views[-1]
    for view in reversed(views[:-1]):
        page.browser.back()
        wait_for(lambda: page.address() == view[0], "Back")
        assert everything_shown(page) == view
    page.show(page.source, views[-1][0])
    assert everything_shown(page) == views[-1]


def test_an_address_from_another_report_shows_nothing_wrong(page, host):
    page.open_path(host, address="#event=x&from=never&to=1970-01-01&match=-3&service=gone&%")
    assert page.value("#service") == "gone" and page.text("#empty") == "This view has no samples."
    page.show(page.source, "#zoom=web&zoom=absent")
    assert "zoomed to" in page.text("#empty") and page.text("#counts").startswith("0 samples")
    page.click("#reset")
    check_against_json(page, host)


def parsers():
    made = Snapshot().stack("main;parse_header", 400).stack("main;reparse", 170)
    made.stack("main;walk;walk;walk;lex", 330).stack("main;parse", 30, process="other")
    for caller in range(11):
        made.stack(f"main;caller_{caller};parse", 1 + caller)
    return made.stack("caller_0;parse;lex", 4, cut=True)


def test_a_row_matches_its_function_alone_and_lists_its_callers(page):
    page.open(parsers())
    page.click_row("#chart-self", "parse")
    assert page.text("#matched") == "7.0% matched (6.6% self)"
    assert [(row[0], row[-1]) for row in page.rows("#callers")] == [
        (f"caller_{caller}", str(samples)) for caller, samples in
        [(10, 11), (9, 10), (8, 9), (7, 8), (6, 7), (5, 6), (0, 5), (4, 5), (3, 4), (2, 3), (1, 2)]]
    assert [(row[0], row[-1]) for row in page.rows("#callees")] == [("lex", "4")]
    page.click_row("#callees", "lex")
    page.click_row("#callers", "walk")
    for neighbours, names in [("#callers", ["main", "walk"]), ("#callees", ["lex", "walk"])]:
        assert [(row[0], row[-1]) for row in page.rows(neighbours)] == [
            (name, "330") for name in names]
    page.click("#inverted")
    assert [(frame["name"], frame["width"]) for frame in page.frames()
            if frame["top"] == ROW_PX] == [
        ("parse_header", 40), ("lex", 33), ("reparse", 17), ("parse", 10)]


def test_search_takes_text_or_a_pattern_and_steps_through_the_frames(page):
    page.open(parsers())
    page.press("/")
    for query, answer in [
            ("WALK ", "33.0% matched"), ("[cut]", "0.4% matched"),
            ("nothing", "No name has this text"), ("header|^lex", "73.4% matched as a pattern"),
            ("x|(", "No name has this text, and it is not a valid pattern"),
            ("^parse$", "10.0% matched as a pattern")]:
        page.run("""document.activeElement.select();
                    document.execCommand("insertText", false, arguments[0]);""", query)
        assert page.text("#matched") == answer
    assert [row[-1] for row in page.rows("#highlight")] == ["70", "30"]
    page.press(ENTER * 2)
    assert page.text("#matched").endswith("frame 2 of 13") and "11 samples" in page.text("#details")
    page.press(ENTER * 2, holding=SHIFT)
    assert page.text("#matched").endswith("frame 13 of 13")
    assert "1 sample ·" in page.text("#details")
    page.click(".frame", "main")
    assert page.text("#matched") == "6.8% of the zoom matched as a pattern"
    page.show(page.source, "#inverted=1&search=caller_&match=1")
    assert page.text("#matched") == "7.0% matched · frame 1 of 12"
    assert page.text("#details strong") == "caller_10"


def test_a_process_narrower_than_a_pixel_can_be_opened(page):
    page.open(Snapshot().stack("main;hot", 10**6).stack("main;tick", 1, process="cron"))
    page.click_row("#chart-processes", "cron")
    assert page.by_name("width") == dict.fromkeys(["all", "cron", "main", "tick"], 100)
    assert page.text("#counts") == "1 sample · 1 ms of CPU"


def test_event_and_task_can_be_chosen(page):
    page.open(service(), "--event", "page-faults")
    assert page.by_name("width")["grow"] == 100 and page.text("#task") is None
    page.choose("#event", "cpu")
    page.choose("#task", "web.query")
    assert page.by_name("width") == dict.fromkeys(["all", "app", "main", "serve", "search"], 100)
    check_against_json(page, page.directory / "snapshot", "--task", "web.query")
    page.choose("#event", "memloads")
    assert "parse" not in page.by_name("width")
    page.choose("#task", "all")
    assert page.by_name("width")["search"] == 90
    assert page.box("#chart-self h2", "Functions that wait longest for memory")


def test_topdown_and_latencies_are_shown_and_explained(page):
    made = service().latency("memload", "lfb", [90])
    made.counters.append(["topdown_l3", "store_bound", 4000, 500])  # of 2,000 cycles
    page.open(made)
    assert "store_bound of cycles · in 25% of the work" in page.run(
        "return [...document.querySelectorAll('#topdown .entry')]"
        ".map(({children}) => [...children].map((name) => name.textContent).join(' '))")
    assert page.text("#advice") == report(page.directory / "snapshot", "json")["advice"]
    assert page.text("#reading").startswith("Mainly backend bound (51%) > memory bound (39%)")
    assert ["backend_bound", "51.0%", "20%"] in page.rows("#topdown")
    assert [row[-1] for row in page.rows("#latency-memloads")] == [
        "1,500", "90", "60", "1,500", "256"]
    assert re.search("lfb\n+a line fill buffer.* · 1 sample\n", page.text("#latency-memloads"))
    assert page.box("#latency-memloads .bucket[title='up to 256: 66.7%']")["height"]
    for kind, largest in [("probe", "600 ns"), ("tasks", "150 ms"), ("task_memloads", "1,500")]:
        assert page.rows(f"#latency-{kind}")[0][-1] == largest


def test_a_diff_shows_what_grew_shrank_and_vanished(page, tmp_path):
    before = service(parsing=20, searching=60).stack("main;retired", 10).save(tmp_path / "before")
    page.open(service(), "--diff", before)
    check_against_json(page, tmp_path / "snapshot", "--diff", before)
    reds = redness(page)
    assert reds["parse"] > 50 and reds["search"] < -50 and reds["reply"] == 0
    assert "retired" not in reds
    page.click_row("#chart-changes", "retired")
    assert page.value("#side") == "baseline" and page.by_name("match")["retired"]
    assert [page.by_name("width")[name] for name in ["parse", "retired"]] == [20, 10]
    assert "Baseline: 0.100 CPUs · 10.0% of all · 10 samples" in page.hover("retired")


def test_a_rise_in_waiting_comes_before_a_larger_fall(page, tmp_path):
    wait = {"event": "wait", "period": 10**9}
    before = Snapshot().stack("idle", 120, **wait).stack("nap", 90, **wait).save(tmp_path / "old")
    page.open(Snapshot().stack("lock", 60, **wait), "--diff", before)
    assert [row[:2] for row in page.rows("#chart-changes")] == [
        ["lock", "+1.000"], ["idle", "−2.000"], ["nap", "−1.500"]]


def test_a_baseline_without_cgroups_is_not_one_of_idle_services(page, host, tmp_path):
    before = Snapshot().stack("main;parse", 60, period=10**9, process="web").save(tmp_path / "old")
    page.open_path(host, "--diff", before)
    check_against_json(page, host, "--diff", before)
    page.choose("#service", "web.service")
    assert page.text("#rate") == "1.767 CPUs on average"
    assert page.text("#counts").endswith("the baseline does not record the service")


@in_both
def test_the_keyboard_reaches_the_timeline_the_frames_and_the_rows(page, host):
    def tab_to(name):
        for _ in range(20):
            page.press(TAB)
            if page.focused().startswith(name):
                return
        pytest.fail(f"Tab does not reach {name}")

    page.open_path(host)
    tab_to("ranges")
    page.press(LEFT * 2)
    page.press(LEFT, holding=SHIFT)
    assert "08:03:00 to 08:05:00" in page.text("#counts")
    tab_to("mark")
    page.press(DOWN * 3 + RIGHT)
    assert page.text("#details strong") == "render"
    page.press(ENTER + BACKSPACE)
    assert page.address().endswith("&zoom=web&zoom=main")
    page.press(DOWN + "c")
    assert page.text("#highlight-title") == "parse" and page.rows("#callers")[0][0] == "main"
    page.press(ESCAPE)
    tab_to("db.service")
    page.press(ENTER)
    assert page.value("#service") == "system.slice/db.service" and page.focused() == "mark"
    page.press(ESCAPE * 2)
    assert page.address() == "#event=cpu"


def test_a_phone_shows_the_ends_of_names_and_takes_touches(page, tmp_path):
    long = "com.example.checkout.billing.internal.InvoiceRenderingService.render"
    (tmp_path / "java").mkdir()
    for minute in range(3):
        made = Snapshot(EPOCH + 60 * minute).stack(f"{long}Header", 5).stack(f"{long}Footer", 5)
        made.latency("task", long, [1000]).save(tmp_path / "java" / f"{minute}.json.zst")
    with page.browser.as_phone():
        page.open_path(tmp_path / "java")
        assert page.run("return [innerWidth, document.documentElement.scrollWidth]") == [390, 390]
        footer, header = list(page.by_name("width"))[2:]
        assert re.fullmatch("com.*….*Footer", footer) and header.endswith("Header")
        tail, cell = (page.box(f"#chart-self {part}") for part in (".tail bdi", "td"))
        assert cell["left"] < tail["left"] < tail["right"] <= cell["right"] + 1
        page.click(".frame", header, kind="touch")
        wait_for(lambda: page.text("#details strong") == f"{long}Header", "the tap")
        page.drag_columns(1, 2, kind="touch")
        wait_for(lambda: "10 samples" in page.text("#details"), "the range")


test_a_phone_shows_the_ends_of_names_and_takes_touches.browsers = ["chromium"]


def luminance(colour):
    red, green, blue = (((channel / 255 + 0.055) / 1.055)**2.4 for channel in colour)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_the_deepest_stack_scrolls_within_the_graph_and_stays_readable(page):
    names = [f"level_{(level * 37) % 256}" for level in range(256)]
    page.open(Snapshot().stack(names, 1), address="#search=level_1")
    frames = page.frames()
    assert [frame["name"] for frame in frames] == ["all", "app", *names]
    assert all(below["top"] >= above["top"] + above["height"] >= above["top"] + 16
               for above, below in zip(frames, frames[1:]))
    assert min((luminance(frame["colour"]) + 0.05) / (luminance(frame["ink"]) + 0.05)
               for frame in frames) >= 4.5
    assert {frame["opacity"] for frame in frames} == {"1"}
    assert page.box("#graph")["height"] < 0.8 * page.run("return innerHeight")
    assert page.hover(names[1]).startswith(names[1])
    assert page.browser.run_async("""
        const area = document.getElementById("flame-area"), done = arguments[0];
        area.onscroll = () => done(document.getElementById("tooltip").hidden);
        area.scrollTop += 100;""")
    page.click(".frame", names[-1])
    assert page.text("#details strong") == names[-1]


def test_names_stay_text(page):
    page.open(hostile())
    shown = set(HOSTILE_NAMES.values())
    for chart in ["self", "processes", "tasks"]:
        assert {row[0] for row in page.rows(f"#chart-{chart}")} == shown
    assert set(page.run("""return [...document.querySelectorAll("#chart-self a")].map((link) => {
          location.replace(link.href);
          dispatchEvent(new PopStateEvent("popstate"));
          return document.querySelector("#itself").textContent.includes(" 5 samples") &&
                 document.getElementById("highlight-title").textContent;
        });""")) == shown
    for menu in ["#event", "#process", "#task"]:
        assert shown <= set(page.run(
            "return [...document.querySelector(arguments[0]).options].map(({text}) => text)", menu))
    page.choose("#event", "__proto__")
    assert list(page.by_name("width")) == ["all", "app", "__proto__"]
    page.choose("#event", "cpu")
    image = next(name for name in shown if name.startswith("<img"))
    page.choose("#process", image)
    assert page.hover(image).startswith(image + "\n")
    page.click(".frame", image)
    assert page.text("#details strong") == image
    assert page.run("return document.title").startswith("cpustall")
    assert page.run("return document.querySelectorAll('script, img').length") == 2


def test_a_huge_profile_is_resampled_and_says_so(page):
    made = Snapshot().stack("main;hot", 6000)
    for branch in range(3000):
        made.stack(["main", f"cold_{branch}", *["step"] * 110], 1)
    page.open(made)
    assert page.text("#resampled") and len(page_data(page.source)["own_levels"]) < 3000
    assert page.rows("#chart-self") == [["hot", "0.100", "66.7%", "6,000"],
                                        ["step", "0.050", "33.3%", "3,000"]]


def test_a_run_has_its_source_lines_and_says_how_it_failed(page, tmp_path):
    cpustall("run", "-o", tmp_path / "run.html", "--save", tmp_path / "run", "--", "sh", "-c",
             '"$0" 100; exit 3', compile_program("spin_for.c"), status=1)
    page.show((tmp_path / "run.html").read_text())
    assert page.text("#failure") == "sh exited with status 3"
    lines = report(tmp_path / "run", "json")["events"]["cpu"]["lines"]
    samples = {(f"{bar['short_file']}:{bar['line']}", f"{bar['samples']:,}") for bar in lines}
    rows = page.rows("#chart-lines")
    assert len(rows) == min(len(lines), 15) > 0 and {(row[0], row[-1]) for row in rows} <= samples


def test_a_recording_without_stacks_draws_and_a_damaged_page_says_so(page):
    page.open(Snapshot().latency("probe", "local-node-0", [100]))
    assert page.text("#profile") is None
    assert "Not measured: the recording has no top-down counters" in page.text("#topdown")
    assert page.rows("#latency-probe")[0][1:] == ["100 ns"] * 4
    page.show(re.sub(r".{40}\n</script>", "\n</script>", page.source, count=1))
    assert page.text("#loading").startswith("This report cannot be shown")
    page.browser.complaints()
