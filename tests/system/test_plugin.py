"""The plugin's life in collectd, and how it is built and installed."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.collectd import Collectd
from harness.paths import BUILD, PLUGIN_DIR, SOURCE
from harness.pmu_sim import Machine
from harness.processes import children, wait_for
from harness.programs import sample_workload

PLUGIN = PLUGIN_DIR / "cpustall.so"
PACKAGED_HEADERS = Path("/usr/include/collectd")


def has_function(values, name="parse_request"):
    return any(name in series for series in values.family("function_self", "cpu-all"))


@pytest.mark.sanitized
@pytest.mark.parametrize("daemonize", [False, True], ids=["foreground", "daemonized"])
def test_it_measures_flushes_into_base_dir_and_stops_within_2_s(collectd, spawn, daemonize):
    workload = spawn([sample_workload()])
    daemon = collectd(f'Target "pid" {workload.pid}\nProfileDir "kept"', daemonize=daemonize,
                      interval=0.5)
    values = daemon.wait_round(has_function, "the workload's function")
    workload.kill()
    assert values.family("health")["series"] == len(values), "one interval has one timestamp"
    os.kill(daemon.pid, signal.SIGUSR1)
    daemon.wait_until(lambda: list(daemon.directory.glob("kept/*.json.zst")), "a snapshot", 30)
    assert daemon.stop() < 2


def test_the_symbolizer_outlasts_signals_to_the_whole_unit(collectd, spawn):
    """systemd signals every process of a unit, and the last snapshot still needs its names."""
    daemon = collectd(f'Target "pid" {spawn([sample_workload()]).pid}', interval=0.2)
    daemon.wait_round(has_function, "the workload's function")
    [symbolizer] = children(daemon.pid)
    for number in signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP:
        os.kill(symbolizer, number)
    seen = len(daemon.rounds())
    daemon.wait_until(lambda: len(daemon.rounds()) > seen + 2, "more intervals")
    assert children(daemon.pid) == [symbolizer] and not daemon.messages("started again")
    assert "State:\tZ" not in Path(f"/proc/{symbolizer}/status").read_text()
    daemon.stop()
    wait_for(lambda: not Path(f"/proc/{symbolizer}/exe").exists(), "the symbolizer's end")


def test_load_plugin_alone_measures_the_host(cleanup, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=4, sockets=2)
    daemon = Collectd(tmp_path / "collectd", "", interval=0.5, **machine.options())
    text, removed = re.subn(r"<Plugin cpustall>\s*</Plugin>", "", daemon.config.read_text())
    assert removed == 1
    daemon.config.write_text(text)
    values = cleanup.enter_context(daemon).wait_round(lambda values: values.family("topdown"))
    assert values.instances("topdown") == {"all", "socket-0", "socket-1"}
    health = values.family("health")
    assert [health.get(name) for name in ("counters", "memloads", "stacks", "snapshots", "tasks")
            ] == [1, 1, 1, 1, None]


def test_blocks_merge_however_they_are_written(collectd, tmp_path):
    machine = Machine(tmp_path, "spr", cpus=4)
    daemon = collectd('<MemLoads>\r\n threshold " 64 "\r\n</MemLoads>\r\nreportbycpu "Yes"\r',
                      extra='<plugin "cpustall">\nCPUS "1, 3"\n<memloads>\nPERIOD 0x100\n'
                            "</memloads>\n</plugin>", interval=0.5, **machine.options())
    values = daemon.wait_round(lambda values: values.family("topdown"))
    assert values.instances("topdown") == {"all", "socket-0", "cpu-1", "cpu-3"}
    health = values.family("health")
    assert (health["memload_threshold_cycles"], health["memload_period"]) == (64, 256)


def test_it_exports_module_register_alone():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", PLUGIN], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["module_register"]


def test_it_stays_loaded():
    assert "NODELETE" in subprocess.check_output(["readelf", "-d", PLUGIN], text=True)


def test_make_install_adds_the_plugin_and_its_manual_and_uninstall_removes_them(tmp_path):
    def make(target):
        subprocess.run(["make", "-s", "-C", BUILD, target, f"DESTDIR={tmp_path}",
                        "plugindir=/plugins"], check=True)
    make("install")
    installed = tmp_path / "plugins/cpustall.so"
    assert list(installed.parent.iterdir()) == [installed]
    assert not installed.is_symlink() and installed.read_bytes() == PLUGIN.read_bytes()
    [symbolizer] = tmp_path.rglob("libexec/cpustall/cpustall-symbolizer")
    assert symbolizer.stat().st_mode & 0o777 == 0o755
    [manual] = tmp_path.rglob("man5/collectd-cpustall.5")
    assert "MaxNewNamesPerDay" in manual.read_text()
    with open(installed) as loaded:
        make("install")
        assert os.fstat(loaded.fileno()).st_ino != installed.stat().st_ino
    make("uninstall")
    assert not [path for path in tmp_path.rglob("*") if not path.is_dir()]


@pytest.fixture
def source_tree(tmp_path):
    """The headers of the configured tree in $COLLECTD_SOURCE, or else the packaged ones, put back
    where upstream has them and without the prefix that Debian adds to their includes."""
    tree = tmp_path / "collectd"
    if "COLLECTD_SOURCE" in os.environ:
        shutil.copytree(Path(os.environ["COLLECTD_SOURCE"], "src"), tree / "src")
        return tree
    shutil.copytree(PACKAGED_HEADERS / "core", tree / "src")
    shutil.copytree(PACKAGED_HEADERS / "liboconfig", tree / "src/liboconfig")
    for header in tree.rglob("*.h"):
        header.write_bytes(re.sub(rb'"collectd/core/(daemon/)?', b'"', header.read_bytes()))
    return tree


def test_it_compiles_against_a_source_tree_and_names_a_missing_header(tmp_path, source_tree):
    def configure():
        return subprocess.run([SOURCE / "configure", "-C", "--disable-dependency-tracking",
                               "--enable-werror", f"--with-collectd-src={source_tree}"],
                              cwd=tmp_path, capture_output=True, text=True)
    assert configure().returncode == 0
    made = subprocess.run(["make", "src/plugin/cpustall_la-plugin.lo", "CPPFLAGS=-H"],
                          cwd=tmp_path, capture_output=True, text=True)
    assert made.returncode == 0, [line for line in made.stderr.splitlines() if line[:1] != "."]
    assert f"{source_tree}/src/daemon/plugin.h" in made.stderr
    assert str(PACKAGED_HEADERS) not in made.stderr

    (source_tree / "src/utils/metadata/meta_data.h").unlink()
    refusal = configure()
    assert refusal.returncode != 0
    assert "utils/metadata/meta_data.h of collectd" in refusal.stderr
