"""The tutorial's commands, in order, must print what it shows. Only the paths and the port differ,
and each release runs for seconds at a higher rate, not for minutes."""
import os
import re
import signal
import subprocess
from pathlib import Path

from harness.level_3 import L3_MISSES, waiting_for_memory
from harness.paths import CLI, SOURCE
from harness.processes import children, free_port, require_bpf, running, wait_for
from harness.shipped import writer
from harness.waits import needs_whole_stacks

PAGE = (SOURCE / "docs/tutorial.md").read_text()
SHOP = "/usr/share/cpustall/examples/shop.py"
WAIT_SAMPLES = 600


def steps(heading):
    """(commands, the output shown after them) under a heading."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    pattern = r"^((?:    .*\n)+)(?:\n```\n((?s:.*?))```)?"
    found = [(re.sub(r"\\\n +", "", typed).splitlines(), shown)
             for typed, shown in re.findall(pattern, section, re.M)]
    assert found
    return found


def shape(text):
    """Without what differs from run to run: figures, units, bars, the clock and remarks."""
    text = re.sub(r"[█-▏]|cpu-clock|cycles|; \d.*", "", text)
    return " ".join(re.sub(r"[-+]?\d[\d.]*(?: [mun]?s\b)?", "N", text).split())


def assert_shows(output, shown):
    pieces = [re.escape(shape(piece)) for piece in shown.split("...\n")]
    assert re.search(".*".join(pieces), shape(output)), f"{output}\ndoes not match\n{shown}"


class Host:
    def __init__(self, collectd, cgroup, directory):
        self.cgroup, self.directory, self.port = cgroup, directory, free_port()
        self.daemon = collectd(f"""
            Target "cgroup" "{cgroup.path}"
            MaxCpuPercent 100
            <Stacks>
              Frequency 999
            </Stacks>
            <Waits>
              Frequency 500
            </Waits>""", interval=0.5, hostname="web1", extra=writer("write-prometheus", self.port))
        self.snapshots = self.daemon.directory / "cpustall"
        self.daemon.wait_round()

    def store_snapshot(self):
        before = set(self.snapshots.glob("*.zst"))
        os.kill(self.daemon.pid, signal.SIGUSR1)
        wait_for(lambda: set(self.snapshots.glob("*.zst")) - before, "a snapshot")

    def let_minutes_pass(self):
        """Leaves one snapshot, from after the start-up."""
        self.daemon.wait_round(lambda values: any(
            "handle_request" in name for name in values.family("stack", "cpu-all")))
        self.store_snapshot()
        for path in self.snapshots.glob("*.zst"):
            path.unlink()
        first = len(self.daemon.rounds())
        self.daemon.wait_until(lambda: WAIT_SAMPLES < sum(
            values.family("stack", "wait-all", "count").get("samples", 0)
            for values in self.daemon.rounds()[first + 1:]), "enough samples")
        self.store_snapshot()

    def type_in(self, command):
        for typed, ours in [("sudo cpustall", str(CLI)),
                            (" doctor", f" doctor --config {self.daemon.config}"),
                            ("/var/lib/collectd/cpustall", str(self.snapshots)),
                            (":9103", f":{self.port}")]:
            command = command.replace(typed, ours)
        return subprocess.check_output(command, shell=True, text=True, cwd=self.directory,
                                       env=os.environ | {"no_proxy": "*"})

    def follow(self, commands):
        program, *arguments = commands[0].split()
        if program != SHOP:
            return "".join(map(self.type_in, commands))
        command = ["env", "--default-signal=INT", SOURCE / "examples/shop.py", *arguments]
        with running(self.cgroup.wrap(command), stdout=subprocess.PIPE) as shop:
            self.let_minutes_pass()
            meanwhile = "".join(map(self.type_in, commands[1:]))
            shop.send_signal(signal.SIGINT)
            return shop.communicate()[0].decode() + meanwhile


@needs_whole_stacks
def test_the_incidents_that_need_no_hardware(collectd, cgroup, tmp_path):
    require_bpf()
    host = Host(collectd, cgroup, tmp_path)
    for heading in "Check that it works", "Learn what is normal", "A hot deploy", "A lock":
        for commands, shown in steps(heading):
            assert_shows(host.follow(commands), shown)
    assert (tmp_path / "deploy.html").read_text().startswith("<!DOCTYPE html>")


def is_past_its_start_up(runner):
    """The shop first spends system time on the pages of its table."""
    for child in children(runner.pid):
        name, fields = Path(f"/proc/{child}/stat").read_text().rsplit(") ", 1)
        user_ticks, system_ticks = map(int, fields.split()[11:13])
        if name.endswith("(shop.py") and user_ticks > 100 + 2 * system_ticks:
            return True
    return False


@needs_whole_stacks
def test_the_incident_on_the_simulator(tmp_path):
    require_bpf()
    machine = waiting_for_memory(tmp_path)
    machine.set_rates({L3_MISSES: 5e7})
    ((typed,), shown), = steps("A memory-bound service")
    ours, theirs = typed.replace(SHOP, str(SOURCE / "examples/shop.py")).split(" -- ")
    command = [CLI, *ours.split()[2:], *machine.confine([*theirs.split(), "--minutes", 1])]
    with running(machine.command(command), stdout=subprocess.PIPE) as runner:
        wait_for(lambda: is_past_its_start_up(runner), "requests", 60)
        runner.terminate()
        assert_shows(runner.communicate()[0].decode(), shown)
