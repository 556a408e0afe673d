#!/usr/bin/python3
"""Whether the default memory caps cost names or callers while six large programs run at once.

Two daemons sample them side by side: one with default settings, and one with sixteen times the
memory. Needs root, and chromium, javac, rustc, clang, node and go; prints Markdown.
"""
import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.collectd import Collectd  # noqa: E402
from harness.paths import SOURCE  # noqa: E402
from harness.processes import Cgroup, running  # noqa: E402
from harness.profiles import stop_and_read  # noqa: E402

SCRIPT = "for (let i = 0; i < 3e4; i++) JSON.parse(JSON.stringify([...Array(300).keys()])).sort()"
RUST = "".join(f"pub fn f{n}(v: &[u64]) -> String {{ let mut m = std::collections::BTreeMap::new();"
               f" for x in v {{ m.insert(x * {n}, [*x; {n}]); }} format!(\"{{m:?}}\") }}\n"
               for n in range(1, 9))
JAVA = "class Many {" + "".join(
    f"long f{n}(java.util.List<String> l) {{ return l.stream().map(s -> s + {n}).count(); }}"
    for n in range(1500)) + "}"
GO_PACKAGE = "go/types"
# A frame that has only its file's name got nothing from that file. One with an offset is from a
# file that was read, and that has no symbol there.
NAMELESS = re.compile(r"\[unknown]|\[kernel]|\S*\.so(\.[\w.-]+)?|"
                      r"chromium|javac|rustc|clang|node|gofmt")


def output(*command):
    return subprocess.check_output(command, text=True).strip()


def commands(directory):
    """Each by the name that its processes go by."""
    for name, text in (("page.html", f"<script>{SCRIPT}</script>"), ("loop.js", SCRIPT),
                       ("many.rs", RUST), ("Many.java", JAVA)):
        (directory / name).write_text(text)
    rustc = f"{output('rustc', '--print', 'sysroot')}/bin/rustc"
    gofmt = f"{output('go', 'env', 'GOROOT')}/bin/gofmt"
    return {
        "chromium": "chromium --headless --no-sandbox --disable-background-networking "
                    "--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=browser "
                    f"--dump-dom file://{directory}/page.html",
        "javac": "javac Many.java",
        "rustc": f"{rustc} -O --crate-type lib many.rs",
        "clang": f"clang -O2 -D_GNU_SOURCE -I{SOURCE}/src -S {SOURCE}/src/kernel/*.c",
        "node": "node --perf-basic-prof --interpreted-frames-native-stack --no-logfile-per-isolate "
                "loop.js & echo $! >>node-pids; wait",
        "gofmt": f"{gofmt} -l {output('go', 'list', '-f', '{{.Dir}}', GO_PACKAGE)}",
    }


def shares(stacks):
    frames = sum(count * len(stack[1:]) for stack, count in stacks.items())
    lost = sum(count for stack, count in stacks.items()
               for frame in stack[1:] if NAMELESS.fullmatch(frame))
    return 100 * lost / frames, 100 - 100 * stacks.whole().total() / stacks.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        directory, cgroup = Path(name), stack.enter_context(Cgroup())
        daemons = [stack.enter_context(Collectd(
            directory / f"daemon{mib}", f'Target "cgroup" "{cgroup.path}"\nMaxMemoryMiB {mib}',
            interval=10)) for mib in (128, 2048)]
        programs = commands(directory)
        for command in programs.values():
            stack.enter_context(running(cgroup.wrap(["sh", "-c", f"while :; do {command}; done"]),
                                        cwd=directory, stdout=subprocess.DEVNULL,
                                        stderr=subprocess.DEVNULL))
        time.sleep(seconds)
        last = daemons[0].wait_round()
        usual, ample = map(stop_and_read, daemons)
        (cgroup.directory / "cgroup.freeze").write_text("1")
        for pid in (directory / "node-pids").read_text().split():
            Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    print("| Program | Samples | Nameless frames | With 16 times the memory | Cut stacks "
          "| With 16 times the memory |\n" + "|---" * 6 + "|")
    for program in programs:
        (nameless, cut), (ample_nameless, ample_cut) = (shares(stacks.of(program))
                                                        for stacks in (usual, ample))
        print(f"| {program} | {usual.of(program).total()} | {nameless:.2f}% "
              f"| {ample_nameless:.2f}% | {cut:.0f}% | {ample_cut:.0f}% |")
    print(f"\n`memory_bytes`: {last.family('health')['memory_bytes'] / 2**20:.0f} MiB. Drops:",
          {name: count for name, count in last.family("drops").items() if count})


if __name__ == "__main__":
    main()
