"""collectd in the namespaces, and with the capabilities, that the shipped DaemonSet gives it."""
import shutil
from pathlib import Path

import pytest
import yaml

from harness import itt
from harness.command import cpustall, report_json
from harness.paths import SOURCE
from harness.processes import cgroup_mount
from harness.profiles import stop_and_read
from harness.waits import mean, next_rounds, scene, start_scene

SHIPPED = SOURCE / "conf/kubernetes"
POD = yaml.safe_load((SHIPPED / "daemonset.yaml").read_text())["spec"]["template"]["spec"]


def capabilities():
    names = POD["containers"][0]["securityContext"]["capabilities"]["add"]
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        names = [*names, "SYS_ADMIN"]
    return ",".join(["-all", *(f"+{name.lower()}" for name in names)])


def in_container(cgroup, hidden):
    """It sees the host's cgroups, read-only, and none of the files in `hidden`."""
    mounts = (f"mount -o remount,bind,ro {cgroup_mount()} && mount -t tmpfs none {hidden} && "
              'exec "$0" "$@"')
    return cgroup.wrap(["unshare", "--cgroup", "--mount", "--ipc", "--uts", "--net",
                        "sh", "-c", mounts,
                        "setpriv", f"--bounding-set={capabilities()}", "--inh-caps=-all"])


@pytest.mark.sanitized
def test_a_container_measures_the_pods_beside_it(collectd, spawn, cgroup, tmp_path):
    assert POD["hostPID"]
    pods = cgroup.child("pods")
    ours, theirs = pods.child("agent").child("container"), pods.child("web")
    program, *arguments = scene("service", 2, 4000, name="web")
    copy = shutil.copy(program, tmp_path)
    start_scene(spawn, theirs.child("container").wrap([copy, *arguments]), cwd=tmp_path)
    daemon = collectd(f"""
        Target "cgroup" "{theirs.path}"
        Cgroup "{theirs.path}/*"
        MaxCpuPercent 100
        <Stacks>
          Frequency 499
        </Stacks>
        <Waits>
          Frequency 200
        </Waits>""", interval=0.5, wrapper=in_container(ours, tmp_path))
    rounds = next_rounds(daemon, 3)
    scope = "cgroup-" + itt.series_name(f"{theirs.path}/container", None)
    assert mean(rounds, "wait", "sleep", scope) > 0.5
    assert not daemon.messages("not working") and not daemon.messages("pid namespace")
    assert stop_and_read(daemon).of("web").through("serve", "compute")
    services = report_json(daemon.directory / "cpustall")["events"]["cpu"]["services"]
    assert [bar["cgroup"] for bar in services] == [f"{theirs.path}/container"]


def test_a_pid_namespace_is_pointed_out_and_lends_no_name(collectd, spawn, cgroup, tmp_path):
    start_scene(spawn, cgroup.wrap(scene("service", 2, 4000, name="web")), cwd=tmp_path)
    daemon = collectd(f'Target "cgroup" "{cgroup.path}"', interval=0.5,
                      wrapper=["unshare", "--pid", "--kill-child", "--mount-proc"])
    names = daemon.wait_until(
        lambda: {name for values in daemon.rounds()
                 for name in values.family("function_self", "cpu-all")} - {"other"}, "functions")
    daemon.kill()  # unshare passes no SIGTERM on.
    assert daemon.messages("hostPID")
    assert all(name.startswith("_unknown_-") for name in names)


def test_the_shipped_configuration_is_valid():
    cpustall("check", SHIPPED / "collectd.conf")
