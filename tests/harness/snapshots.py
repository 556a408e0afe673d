"""Snapshots made and read as docs/formats.md describes them, with no code of the product."""
import io
import json
import re
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from harness.paths import CLI

EPOCH = 1_800_000_000
STACKS_MAGIC = bytes.fromhex("5c2a4d18")
FRAME_KINDS = ["user", "kernel", "jit"]
UNITS = {"cpu": "nanoseconds", "wait": "nanoseconds", "memloads": "cycles"}


@cache
def escape(name):
    return quote(name, safe=bytes(byte for byte in range(32, 127) if byte != ord("%")))


def index_in(rows, row):
    return rows.setdefault(row, len(rows))


class Snapshot:
    """One of version 1.

    Names may be str or bytes. A frame is a name or (name, file, build-id, kind, address).
    """

    def __init__(self, start=EPOCH, seconds=60, host="test", **members):
        self.head = {"format": "cpustall-snapshot", "version": 1, "host": escape(host),
                     "start_ns": start * 10**9, "end_ns": (start + seconds) * 10**9, "samples": 0,
                     **members}
        self.counters, self.latencies, self.stacks = [], [], []
        self.events, self.texts, self.frames, self.labels = {}, {"": 0}, {}, {}

    def _text(self, name):
        return index_in(self.texts, escape(name))

    def _frame(self, frame):
        name, file, build_id, kind, address = (frame if isinstance(frame, tuple) else
                                               (frame, "", "", "user", 0))
        return index_in(self.frames, (*map(self._text, (name, file, build_id)), kind, address))

    def stack(self, frames, samples, *, period=10**6, event="cpu", process="app", task="",
              cgroup="", cut=False, thread=""):
        """`frames` go from the outermost; with none, the samples are in the totals alone."""
        frames = frames.split(";") if frames and isinstance(frames, str) else frames
        totals = self.events.setdefault(event, [escape(event), UNITS.get(event, "events"),
                                                period, 0, 0])
        totals[2:] = min(totals[2], period), totals[3] + samples, totals[4] + samples * period
        self.head["samples"] += samples
        if frames:
            labels = (list(self.events).index(event), *map(self._text, (process, cgroup, task)),
                      int(cut), self._text(thread))
            self.stacks.append([index_in(self.labels, labels), samples, samples * period, 0,
                                *map(self._frame, frames)])
        return self

    def latency(self, kind, name, values, scope=("all", 0, "")):
        bins = [number for pair in sorted(Counter(values).items()) for number in pair]
        self.latencies.append([kind, escape(name), scope[0], scope[1], escape(scope[2]),
                               len(values), sum(values), max(values), 0, sum(values), *bins])
        return self

    def count(self, family, **values):
        self.counters += [[family, name, value, 1] for name, value in values.items()]
        return self

    def text(self):
        return json.dumps({**self.head, "counters": self.counters, "latencies": self.latencies,
                           "events": list(self.events.values()), "texts": list(self.texts),
                           "frames": list(self.frames), "labels": list(self.labels),
                           "stacks": self.stacks}, separators=(",", ":")).encode()

    def save(self, path):
        Path(path).write_bytes(subprocess.check_output(["zstd", "-c"], input=self.text()))
        return path


def split(path):
    """The zstd frames of a file that hold its JSON, and its packed stacks, uncompressed."""
    contents = Path(path).read_bytes()
    for found in re.finditer(re.escape(STACKS_MAGIC), contents):
        stacks = contents[found.end() + 4:]
        if contents[found.end():found.end() + 4] == len(stacks).to_bytes(4, "little"):
            return contents[:found.start()], subprocess.check_output(["zstd", "-dc"], input=stacks)
    return contents, None


def unpack(packed):
    """The `texts`, `frames`, `labels` and `stacks` of version 1."""
    source = io.BytesIO(packed)
    frames, labels, stacks, by_function, paths = [], [], [], {}, {}

    def number():
        byte, = source.read(1)
        return byte if byte < 128 else byte - 128 + (number() << 7)

    def new_frame():
        function, kind = number(), number()
        if kind:
            frame = [function, number(), number(), FRAME_KINDS[kind - 1], number()]
        else:
            *same, address = by_function[function]
            step = number()
            frame = [*same, (address + (step >> 1 ^ -(step & 1))) % 2**64]
        by_function[function] = frame
        frames.append(frame)
        return len(frames)

    def new_labels():
        labels.append([number() for _ in range(6)])
        return len(labels)

    texts = [escape(b"".join(iter(lambda: source.read(1), b"\0"))) for _ in range(number())]
    while source.tell() < len(packed):
        head = [(number() or new_labels()) - 1, number(), number(), 0]
        joint = number()
        path = paths[joint - 1] if joint else ()
        for _ in range(number()):
            path += ((number() or new_frame()) - 1,)
            paths[path[-1]] = path
        stacks.append([*head, *path])
    return {"texts": texts, "frames": frames, "labels": labels, "stacks": stacks}


def load(path):
    """A snapshot of either version, with the members that version 1 has."""
    _, packed = split(path)
    members = json.loads(subprocess.check_output(["zstd", "-dc", path]))
    return {**members, **unpack(packed)} if packed else members


def named_stacks(snapshot, event="cpu"):
    """Samples by (process, outermost, ..., leaf), from what `load` returns."""
    texts = [unquote_to_bytes(text).decode(errors="replace") for text in snapshot["texts"]]
    samples, path = Counter(), []
    for labels, count, _, shared, *frames in snapshot["stacks"]:
        path = path[:shared] + [texts[snapshot["frames"][frame][0]] for frame in frames]
        event_index, process, *_ = snapshot["labels"][labels]
        if snapshot["events"][event_index][0] == event:
            samples[(texts[process], *path)] += count
    return samples


def report(path, output_format, *options):
    """What `cpustall report` prints: parsed for JSON, bytes for pprof, and otherwise text."""
    output = subprocess.check_output([CLI, "report", path, "--format", output_format, *options])
    return {"json": json.loads, "pprof": bytes}.get(output_format, bytes.decode)(output)


def section(text, title):
    """The rows below the first line that holds `title`, up to an empty one, as words."""
    below = text[text.index(title):].split("\n\n")[0].splitlines()[1:]
    return [[word for word in line.split() if not re.fullmatch("[#▏▎▍▌▋▊▉█]+", word)]
            for line in below if not re.search("share .* samples$| peak$", line)]


def kernel(name):
    return (name, "[kernel]", "", "kernel", 0)


def service(parsing=60, searching=30):
    """Something of everything that a report can show."""
    made = Snapshot(lost=3, memload_threshold_cycles=30, memload_period=10007,
                    end_ns=EPOCH * 10**9 + 10**8)
    made.stack("main;serve;parse", parsing, task="web.request")
    made.stack("main;serve;search;search;search", searching, task="web.query")
    made.stack(["main", "reply", "write", kernel("sys_write")], 5)
    made.stack("deep;deeper", 1, period=2 * 10**6, cut=True)
    made.stack("main;compact", 2, process="db", cgroup="system.slice/db.service")
    made.stack("", 1)
    made.stack(["search"], 9, period=3000, event="memloads", task="web.query", cut=True)
    made.stack(["parse"], 20, period=150, event="memloads", task="web.request", cut=True)
    made.stack("main;grow", 4, period=100, event="page-faults")
    made.count("topdown", frontend_bound=18, bad_speculation=6, backend_bound=51, retiring=25)
    made.count("topdown_l2", fetch_latency=12, fetch_bandwidth=6, memory_bound=39, core_bound=12)
    made.count("frontend", icache=7, itlb=1)
    made.count("event", instructions=3000, unhalted_cycles=2000)
    near, far = [40] * 15 + [60] * 5, [256] * 6 + [400, 700, 1500]
    made.latency("memload", "dram", far).latency("memload", "l2", near)
    made.latency("memload", "all", near + far)
    made.latency("memload", "dram", far[:6], ("socket", 1, ""))
    made.latency("memload_cache", "dram", [200] * 9)
    made.latency("probe", "local-node-0", [120] * 90 + [250] * 9 + [600])
    made.latency("task", "web.request", [2 * 10**6] * 99 + [150 * 10**6])
    made.latency("task", "web.query", [40_000] * 50)
    made.latency("task_memload", "web.query", far).latency("task_memload", "web.request", near)
    return made


def deploy(directory):
    """Six minutes of a host. In the last two, web has a new hot function and db waits more."""
    for minute in range(6):
        made, second = Snapshot(EPOCH + 60 * minute), {"period": 10**9}
        web = {"process": "web", "cgroup": "system.slice/web.service", "thread": "worker", **second}
        db = {"process": "db", "cgroup": "system.slice/db.service", "thread": "worker", **second}
        made.stack("main;parse", 60, **web).stack("main;query", 30, **db)
        made.stack("collect", 6, **{**web, "cgroup": f"{web['cgroup']}/helpers", "thread": "gc"})
        made.stack([kernel("kthread")], 6, process="kworker", thread="kworker", cgroup="/",
                   **second)
        made.stack("", 3, **second)
        if minute >= 4:
            made.stack("main;render", 120, **web)
        made.stack(["main", "commit", kernel("fsync")], 240 if minute >= 4 else 60, event="wait",
                   **db)
        made.save(directory / f"{minute}.json.zst")
    return directory


# Each with what a report shows for it.
HOSTILE_NAMES = {
    b"\x1b[2J\x1b]0;title\x07": r"\x1b[2J\x1b]0;title\x07",
    b"two\nlines 99\r": r"two\x0alines 99\x0d",
    b"bad\xff\xc0\xaf\xed\xa0\x80\xe2\x82": r"bad\xff\xc0\xaf\xed\xa0\x80\xe2\x82",
    "csi\x9b flip\u202e sep\u2028".encode(): r"csi\xc2\x9b flip\xe2\x80\xae sep\xe2\x80\xa8",
    rb"spelt\x0a": r"spelt\x5cx0a",
    **{name.encode(): name for name in [
        "</script><script>document.title='hit'</script>", "<!--<script>",
        "<img src=x onerror=\"document.title='hit'\">", "&amp; %s%n %41 ${x} `y` \\",
        "größe_日本語", "__proto__", "constructor", "<[u8; 4] as Copy>::clone"]},
}


def hostile():
    """Puts each hostile name wherever a name can go."""
    made = Snapshot(host=b"\x1b[31m</script>")
    for name in HOSTILE_NAMES:
        made.stack([name, (name, name, name, "jit", 1)], 5, process=name, task=name, cgroup=name)
        made.stack([name], 1, event=name)
        made.latency("task", name, [1000, 2000]).latency("task", name, [1000], ("cgroup", 0, name))
        made.latency("memload", name, [50])
        made.counters.append(["event", escape(name), 1, 1])
    return made
