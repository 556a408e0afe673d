"""From a host's snapshots to one service and one moment: selections, services, diffs, timelines."""
import gzip
import json
import subprocess

import pytest

from harness.command import cpustall, parse_folded
from harness.paths import CLI
from harness.page import page_data
from harness.snapshots import EPOCH, Snapshot, deploy, report, section

ID = "0123456789abcdef" * 4
POD = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1a2b3c4d_0000_4000.slice"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return deploy(tmp_path_factory.mktemp("deploy"))


def minutes(first, end, prefix="--"):
    return [f"{prefix}since", f"@{EPOCH + 60 * first}", f"{prefix}until", f"@{EPOCH + 60 * end}"]


def against_the_start(host):
    return [*minutes(4, 6), "--diff", host, *minutes(0, 4, "--diff-")]


def leaves(path, *options):
    return {stack[-1] for stack in parse_folded(report(path, "folded", *options))}


@pytest.mark.parametrize("options, wanted", [
    ("--cgroup web.service", "parse render collect"),
    ("--cgroup system.slice/web.service/", "parse render collect"),
    ("--cgroup web.service/helpers", "collect"),
    ("--cgroup /system.slice", "parse render collect query"),
    ("--cgroup d?.service --cgroup /", "query kthread"),
    ("--process db", "query"),
    ("--process web --thread g*", "collect"),
    ("--thread worker", "parse render query"),
    ("--cgroup db.service --process web", ""),
])
def test_a_selection_keeps_what_matches_a_glob_of_each_kind(host, options, wanted):
    assert leaves(host, *options.split()) == set(wanted.split())


@pytest.mark.sanitized
def test_a_selection_narrows_every_format(host):
    options = ["--cgroup", "db.service", "--diff", host]
    result = report(host, "json", *options)
    cpu = result["events"]["cpu"]
    assert result["selection"] == {"cgroup": ["db.service"]}
    assert (cpu["samples"], cpu["rate"], cpu["baseline_rate"]) == (6 * 30, 0.5, 0.5)
    assert [(bar["function"], bar["percent"]) for bar in cpu["self"]] == [("query", 100)]
    assert cpu["timeline"]["rates"] == [0.5] * 6
    assert "Stacks are those of cgroup db.service;" in report(host, "text", *options)
    for output in (report(host, "text", *options), report(host, "folded", *options),
                   page_data(report(host, "html", *options))["names"],
                   gzip.decompress(report(host, "pprof", *options)).decode("latin-1")):
        assert "query" in output and "render" not in output and "[other]" not in output


@pytest.mark.sanitized
@pytest.mark.parametrize("option, glob, known", [
    ("--cgroup", "/web.service", "db.service, web.service, /"),
    ("--process", "we", "db, web, kworker"),
    ("--thread", "x*", "worker, gc, kworker")])
def test_a_glob_that_matches_nothing_lists_what_there_is(host, option, glob, known):
    result = cpustall("report", host, option, "*", option, glob, status=1)
    assert f'"{glob}"; it has {known}\n' in result.stderr and not result.stdout


def test_a_long_list_says_how_many_it_leaves_out(tmp_path):
    made = Snapshot()
    for number in range(50):
        made.stack("f", 1 + number, process=f"p{number}")
    said = cpustall("report", made.save(tmp_path / "s"), "--process", "x", status=1).stderr
    assert "it has p49, p48, " in said and said.endswith("p30 and 30 more\n")


def test_saving_keeps_what_a_selection_leaves_out(host, tmp_path):
    cpustall("report", host, "--process", "db", "--save", tmp_path / "saved")
    assert leaves(tmp_path / "saved") == leaves(host)


def services(path):
    return {bar["service"]: bar["samples"]
            for bar in report(path, "json")["events"]["cpu"]["services"]}


@pytest.mark.sanitized
def test_services_and_containers_have_readable_names(tmp_path):
    names = {
        "user.slice/user@0.service/app.slice/sync.service/worker": "sync.service",
        r"system.slice/fsck@dev-disk-by\x2duuid.service": "fsck@dev-disk-by-uuid.service",
        f"system.slice/docker-{ID}.scope/system.slice/inner.service": "docker-0123456789ab",
        f"docker/{ID}": "container-0123456789ab",
        f"{POD}/cri-containerd-{ID}.scope": "pod-1a2b3c4d/0123456789ab",
        f"{POD}/crio-conmon-{ID}.scope": "crio-conmon-0123456789ab",
        "batch/nightly": "batch/nightly",
    }
    made = Snapshot()
    for samples, cgroup in enumerate(names, 1):
        made.stack(f"f{samples}", samples, cgroup=cgroup)
    path = made.save(tmp_path / "snapshot")
    assert services(path) == {name: samples for samples, name in enumerate(names.values(), 1)}
    for samples, name in enumerate(names.values(), 1):
        assert leaves(path, "--cgroup", name) == {f"f{samples}"}


@pytest.mark.sanitized
def test_a_container_of_this_host_goes_by_the_name_that_its_runtime_knows(tmp_path):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    pod, docker, podman, damaged = (digit * 64 for digit in "abcd")
    files = {
        f"log/containers/cart-7d9f_shop_side-car-{pod}.log": "",
        f"lib/docker/containers/{docker}/config.v2.json": json.dumps({"Name": "/cache"}),
        f"lib/docker/containers/{damaged}/config.v2.json": '{"Name": ',
        "lib/containers/storage/overlay-containers/containers.json":
            json.dumps([{"id": ID}, {"id": podman, "names": ["mail"]}]),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    made = Snapshot().stack("f", 4, cgroup=f"{POD}/crio-{pod}.scope")
    made.stack("f", 3, cgroup=f"docker/{docker}").stack("f", 2, cgroup=f"libpod-{podman}.scope")
    path = made.stack("f", 1, cgroup=f"docker-{damaged}.scope").save(tmp_path / "snapshot")

    def names(*options):
        mount = 'mount --bind "$0/log" /var/log && mount --bind "$0/lib" /var/lib && exec "$@"'
        output = subprocess.check_output(["unshare", "--mount", "sh", "-c", mount, tmp_path, CLI,
                                          "report", path, "--format", "json", *options])
        return [bar["service"] for bar in json.loads(output)["events"]["cpu"]["services"]]

    assert names() == ["shop/cart-7d9f/side-car", "cache", "mail", "docker-dddddddddddd"]
    assert names("--cgroup", "cart-*", "--cgroup", "mail") == ["shop/cart-7d9f/side-car", "mail"]


@pytest.mark.sanitized
def test_a_diff_leads_with_cpus_so_an_untouched_service_reads_zero(host):
    text = report(host, "text", *against_the_start(host))
    assert text.index("+2.000 CPUs, from 1.750 to 3.750") < text.index("Top-down")
    assert [[row[0], row[1], row[-1]] for row in section(text, "By service")] == [
        ["+2.000", "3.100", "web.service"], ["0.000", "0.500", "db.service"],
        ["0.000", "0.100", "/"]]
    assert section(text, "Largest changes") == [
        ["+2.000", "2.000", "53.3%", "240", "web", "render"]]
    assert section(text, "By thread")[0] == ["+2.000", "3.000", "80.0%", "360", "web", "worker"]
    waits = text[text.index("Event wait"):]
    assert "of waiting\n  +3.000 threads waiting, from 1.000 to 4.000" in waits


def test_a_top_of_one_still_shows_the_busiest_service(host):
    assert [row[-1] for row in section(report(host, "text", "--top", "1"), "By service")] == [
        "web.service"]


def test_a_service_that_is_new_or_gone_is_a_change_but_a_missing_label_is_not(tmp_path):
    def save(name, cgroup, **options):
        return Snapshot(**options).stack("f", 60, period=10**9, cgroup=cgroup).save(tmp_path / name)

    def changes(*options):
        return {bar["service"]: (bar.get("baseline_rate"), bar["rate"])
                for bar in report(new, "json", "--diff", *options)["events"]["cpu"]["services"]}

    new, old, unlabelled = save("new", "new"), save("old", "old", seconds=120), save("none", "")
    assert changes(old) == {"new": (0, 1), "old": (0.5, 0)}
    assert changes(old, "--cgroup", "new") == {"new": (0, 1)}
    assert changes(unlabelled) == {"new": (None, 1)}
    refused = cpustall("report", new, "--diff", unlabelled, "--cgroup", "new", status=1)
    assert "the baseline has no cgroup" in refused.stderr


def test_a_rise_in_waiting_comes_before_a_larger_fall(tmp_path):
    wait = {"event": "wait", "period": 10**9}
    before = Snapshot().stack("idle", 120, **wait).save(tmp_path / "before")
    now = Snapshot().stack("lock", 60, **wait).save(tmp_path / "now")
    assert [[row[0], row[-1]] for row in section(report(now, "text", "--diff", before), "Largest")
            ] == [["+1.000", "lock"], ["-2.000", "idle"]]


def test_without_times_a_diff_compares_shares(tmp_path):
    now = Snapshot().stack("f", 3).stack("g", 1).save(tmp_path / "now")
    undated = Snapshot(0, 0).stack("f", 1).stack("g", 1).save(tmp_path / "undated")
    assert [row[2] for row in section(report(now, "text", "--diff", undated), "Largest")] == [
        "+25.0", "-25.0"]


@pytest.mark.sanitized
def test_the_timeline_shows_when_a_function_became_hot(host):
    events = report(host, "json")["events"]
    timeline = events["cpu"]["timeline"]
    assert (timeline["start_ns"], timeline["step_ns"]) == (EPOCH * 10**9, 60 * 10**9)
    assert timeline["rates"] == [1.75] * 4 + [3.75] * 2
    assert [(row["function"], row["rates"]) for row in timeline["functions"][:2]] == [
        ("parse", [1] * 6), ("render", [0] * 4 + [2] * 2)]
    assert events["wait"]["timeline"]["functions"] == [
        {"process": "db", "function": "commit", "rates": [1] * 4 + [4] * 2}]
    text = cpustall("report", host, env={"LC_ALL": "C"}).stdout
    assert section(text, "Over time, in CPUs")[:3] == [
        ["3.750", "444488", "all"], ["1.000", "888888", "web", "parse"],
        ["2.000", "____88", "web", "render"]]
    assert "timeline" not in report(host, "json", *minutes(0, 1))["events"]["cpu"]


def test_time_that_was_not_measured_is_no_zero_and_hosts_add_up(tmp_path):
    for minute, host in (0, "a"), (0, "b"), (2, "a"), (3, "a"):
        made = Snapshot(EPOCH + 60 * minute, host=host).stack("f", 60, period=10**9)
        if minute == 3:
            made.stack("f", 60, period=10**9, event="wait")
        made.save(tmp_path / f"{minute}{host}.json.zst")
    events = report(tmp_path, "json")["events"]
    assert events["cpu"]["timeline"]["rates"] == [2, None, 1, 1]
    assert events["cpu"]["rate"] == pytest.approx(4 / 3, rel=1e-5)
    assert events["wait"]["timeline"]["rates"] == [None, None, None, 1]


@pytest.mark.sanitized
def test_a_long_timeline_keeps_its_steps_and_its_total(tmp_path):
    for minute in range(360):
        made = Snapshot(EPOCH + 60 * minute).stack("f", 60 if minute < 90 else 180, period=10**9)
        start, end = (f"20270115T{8 + at // 60:02}{at % 60:02}00Z" for at in (minute, minute + 1))
        made.save(tmp_path / f"{start}-{end}-00000000-{minute + 1}-{minute + 1}.minute.json.zst")
    rates = report(tmp_path, "json")["events"]["cpu"]["timeline"]["functions"][0]["rates"]
    assert rates[:14] == [1] * 14 and rates[16:] == [3] * 44
    assert sum(rates) == pytest.approx(15 + 3 * 45)


@pytest.mark.parametrize("saving", [False, True], ids=["totals", "whole stacks"])
def test_frames_that_only_pass_time_on_fill_no_chart(tmp_path, saving):
    made = Snapshot().stack("_start;_dl_start", 1)
    made.stack("_start;__libc_start_main;main;read;copy", 200)
    made.stack("_start;__libc_start_main;main;write;copy", 100, thread="other")
    made.stack("clone3;start_thread;work", 50).stack("clone3;start_thread;work;spin", 40)
    made.stack("clone3;start_thread;work;descend;descend;bottom", 10)
    options = ["--save", tmp_path / "saved"] if saving else []
    total = report(made.save(tmp_path / "s"), "json", *options)["events"]["cpu"]["total"]
    # read and write stay: their callee has two callers, so its row does not stand for theirs.
    assert {bar["function"] for bar in total} == {
        "main", "read", "write", "copy", "work", "spin", "descend", "bottom", "_dl_start"}
