"""Includes point one way, as docs/architecture.md draws it."""
import re

from harness.paths import SOURCE

# A folder may include itself and those on later lines.
LAYERS = ["plugin cli", "perfdata push", "monitor", "output", "recording", "bandwidth", "config",
          "counters stacks tasks waits", "dso", "runtimes symbolizer", "unwind",
          "latency profile", "samples", "kernel", "base"]
DEPTH = {folder: depth for depth, line in enumerate(LAYERS) for folder in line.split()}


def includes():
    for path in sorted((SOURCE / "src").rglob("*.[ch]")):
        for name in re.findall(r'^#include ["<](.+?)[">]', path.read_text(), re.M):
            yield path.relative_to(SOURCE / "src"), name


def test_no_folder_includes_one_above_or_beside_it():
    ours = [(path, name.split("/")[0]) for path, name in includes() if name.split("/")[0] in DEPTH]
    assert len(ours) > 100
    assert [(path, folder) for path, folder in ours
            if folder != path.parts[0] and DEPTH[folder] <= DEPTH[path.parts[0]]] == []


def test_only_the_plugin_knows_collectd():
    assert {path.parts[0] for path, name in includes()
            if name in ("collectd.h", "plugin.h") or name.startswith("collectd/")} == {"plugin"}
