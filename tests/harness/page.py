"""The HTML report, used as a person would: by pointer, touch and keyboard."""
import base64
import gzip
import json
import re

from harness.snapshots import report

ROW_PX = 19
# WebDriver's codes.
BACKSPACE, TAB, ENTER, SHIFT, ESCAPE = "\ue003", "\ue004", "\ue007", "\ue008", "\ue00c"
LEFT, UP, RIGHT, DOWN = "\ue012", "\ue013", "\ue014", "\ue015"


def page_data(source):
    """What a page holds, as its types.d.ts describes it."""
    packed = re.search(r'<script id="data"[^>]*>\n(.*)\n</script>', source)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed, validate=True)))


def move_to(x, y):
    return {"type": "pointerMove", "x": round(x), "y": round(y), "duration": 0}


PRESS, RELEASE = {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}


class Page:
    def __init__(self, browser, directory):
        self.browser, self.directory, self.run = browser, directory, browser.run
        self.opened = 0

    def open(self, snapshot, *options, address=""):
        self.open_path(snapshot.save(self.directory / "snapshot"), *options, address=address)

    def open_path(self, path, *options, address=""):
        self.show(report(path, "html", *options), address)

    def show(self, source, address=""):
        self.opened += 1
        self.source, self.path = source, self.directory / f"page-{self.opened}.html"
        self.path.write_text(source, encoding="utf-8")
        self.browser.visit(self.path.as_uri() + address)
        self.await_drawn()

    def await_drawn(self):
        """The data is unpacked after the load event."""
        self.browser.run_async("""
            const done = arguments[0], root = document.documentElement;
            addEventListener("error", (error) => root.setAttribute("data-error", error.message));
            (function poll() {
              const loading = document.getElementById("loading");
              if (!loading || loading.textContent.includes("cannot be shown")) done();
              else setTimeout(poll, 5);
            })();""")

    def await_frame(self):
        """Scroll events come with the next frame, and they hide the tooltip."""
        self.browser.run_async("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def complaints(self):
        """Errors of the scripts, and requests for anything."""
        return self.browser.complaints() + self.run("""
            return [...performance.getEntriesByType("resource").map(({name}) => name),
                    document.documentElement.getAttribute("data-error")].filter(Boolean);""")

    def text(self, selector):
        """None for what is absent or hidden."""
        return self.run("""const found = document.querySelector(arguments[0]);
                           return found?.checkVisibility() ? found.innerText : null;""", selector)

    def value(self, selector):
        return self.run("return document.querySelector(arguments[0]).value", selector)

    def address(self):
        return self.run("return location.hash")

    def frames(self):
        """Those with a label, row by row; `left` and `width` are in percent of the graph."""
        return self.run("""
            const area = document.getElementById("frames").getBoundingClientRect();
            const channels = (colour) => colour.match(/\\d+/g).map(Number);
            return [...document.querySelectorAll(".frame")].map((frame) => {
              const box = frame.getBoundingClientRect(), style = getComputedStyle(frame);
              return {name: frame.textContent, top: box.top - area.top, height: box.height,
                      left: Math.round(100 * (box.left - area.left) / area.width),
                      width: Math.round(100 * (box.width + 1) / area.width),
                      match: frame.classList.contains("match"), opacity: style.opacity,
                      colour: channels(style.backgroundColor), ink: channels(style.color)};
            });""")

    def by_name(self, key):
        return {frame["name"]: frame[key] for frame in self.frames()}

    def rows(self, selector):
        """The name, without its process, and the figures."""
        return self.run("""
            return [...document.querySelectorAll(`${arguments[0]} tr:has(td)`)].map((row) =>
              [...row.cells].map((cell) => (cell.querySelector(".name") ?? cell).textContent));
            """, selector)

    def box(self, selector, text=None):
        """Of the first that has this text, once it is in sight."""
        return self.run("""
            const [selector, text] = arguments;
            const found = [...document.querySelectorAll(selector)]
              .find((one) => text === null || one.textContent === text);
            found.scrollIntoView({block: "nearest"});
            return found.getBoundingClientRect().toJSON();""", selector, text)

    def middle(self, selector, text=None):
        box = self.box(selector, text)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def point(self, *actions, kind="mouse"):
        self.browser.act({"type": "pointer", "id": kind, "parameters": {"pointerType": kind},
                          "actions": actions})

    def hover(self, name):
        place = self.middle(".frame", name)
        self.await_frame()
        self.point(move_to(*place))
        return self.text("#tooltip").replace("\n\n", "\n")

    def click(self, selector, text=None, kind="mouse"):
        self.point(move_to(*self.middle(selector, text)), PRESS, RELEASE, kind=kind)

    def click_row(self, chart, name):
        self.click(f"{chart} a > .name:first-child", name)

    def column(self, index, timeline="#columns"):
        box = self.box(f"{timeline} .rates")
        columns = page_data(self.source)["axis"]["columns"]
        return box["x"] + box["width"] * (index + 0.5) / columns, box["y"] + box["height"] / 2

    def drag_columns(self, first, last, kind="mouse"):
        start, end = self.column(first), self.column(last)
        self.point(move_to(*start), PRESS, move_to(*end), RELEASE, kind=kind)

    def press(self, keys, holding=""):
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        if holding:
            strokes = [{"type": "keyDown", "value": holding}, *strokes,
                       {"type": "keyUp", "value": holding}]
        self.browser.act({"type": "key", "id": "keyboard", "actions": strokes})

    def choose(self, selector, text):
        self.run("""const menu = document.querySelector(arguments[0]);
                    [...menu.options].find(({text}) => text === arguments[1]).selected = true;
                    menu.dispatchEvent(new Event("change"));""", selector, text)

    def focused(self):
        return self.run("return document.activeElement.id || document.activeElement.textContent")
