"""`cpustall push`, against a mock with Pyroscope's rules and, where there is one, a real one."""
import base64
import os
import signal
import ssl
import subprocess
import threading
import time
import zlib
from collections import Counter

import pytest

from harness import itt
from harness.command import cpustall
from harness.paths import CLI, PLUGIN_DIR
from harness.processes import free_port, wait_for
from harness.pyroscope import (CPU, WAIT, Mock, Pyroscope, Refusal, certificate, connect_error,
                               read_back)
from harness.snapshots import HOSTILE_NAMES, Snapshot
from harness.stores import serving

MS = 10**6
SERVICES = ["db", "queue", "web"]


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def mock(cleanup):
    return cleanup.enter_context(Mock())


@pytest.fixture(scope="module", params=["v1", "v2"])
def real(request, tmp_path_factory):
    with serving(Pyroscope(tmp_path_factory.mktemp("pyroscope"), request.param)) as (server,):
        yield server


class ProfileDir:
    """Minute N has the serial number N, and in each service a stack that no other minute has."""

    def __init__(self, path):
        self.path, self.epoch = path, int(time.time()) - 1800
        path.mkdir()

    def add(self, first, last=None, *, start=None, host="test", services=SERVICES, seconds=60):
        serials = range(first, (last or first) + 1)
        start, seconds = start or self.epoch + 60 * first, seconds * len(serials)
        made = Snapshot(start, seconds, host)
        for serial in serials:
            for service in services:
                made.stack(f"minute{serial}", 1, process=service, cgroup=f"{service}.service")
        times = [time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(each))
                 for each in (start, start + seconds)]
        name = (f"{times[0]}-{times[1]}-{zlib.crc32(host.encode()):08x}-{first}-{serials[-1]}."
                f"{'hour' if last else 'minute'}.json.zst")
        return made.save(self.path / ".partial").rename(self.path / name)

    def clear(self):
        for path in self.path.iterdir():
            path.unlink()


@pytest.fixture
def kept(tmp_path):
    return ProfileDir(tmp_path / "profiles")


def minutes(*serials, services=SERVICES):
    return Counter({(service, f"minute{serial}"): MS for serial in serials for service in services})


def push(receiver, path, *options, **how):
    return cpustall("push", receiver.url, path, *options, **how).stderr


@pytest.fixture
def follow(spawn):
    return lambda url, path, *options: spawn([CLI, "push", url, path, "--follow", *options],
                                             stderr=subprocess.PIPE, text=True)


def finish(process):
    process.terminate()
    messages = process.communicate(timeout=60)[1]
    assert process.returncode == 0, messages
    return messages


def fail_with(*errors):
    """Fails one request with each; None lets one through."""
    left = list(errors)

    def hook(_):
        error = left.pop(0) if left else None
        if error:
            raise error
    return hook


def scope(path):
    return f'scopes=~".*,cgroup-{itt.series_name(path, None)},.*"'


def expect(receiver, stacks, *matchers, profile_type=CPU):
    assert read_back(receiver, stacks.total(), profile_type, "{%s}" % ", ".join(matchers)) == stacks


def check_labels_and_totals(receiver, directory):
    web = {"process": "web", "cgroup": "system.slice/web.service"}
    made = Snapshot(int(time.time()) - 90, host="db7.example")
    made.stack("main;parse", 5, thread="one", **web).stack("main;parse", 2, task="get", **web)
    made.stack("deep", 3, cut=True, **{**web, "cgroup": "system.slice/web.service/helpers"})
    made.stack("main;query", 4, process="db", cgroup="system.slice/db.service")
    made.stack("kthread", 6, process="", cgroup="/").stack("", 1)
    made.stack("main;lock", 8, event="wait", **web)
    made.stack("main;grow", 9, period=100, event="page-faults", **web)
    made.stack("main;grow", 2, period=100, event="cycles:P", **web)
    assert push(receiver, made.save(directory / "one.json.zst"), "--label", "region=wést, {1}"
                ) == "cpustall: pushed 8 profiles\n"
    host = 'host="db7.example"'
    parsing = Counter({("web", "main", "parse"): 7 * MS})
    of_web = parsing + Counter({("web", "[cut]", "deep"): 3 * MS})
    of_slice = of_web + Counter({("db", "main", "query"): 4 * MS})
    of_host = of_slice + Counter({("[unknown]", "kthread"): 6 * MS, ("[unknown]", "[other]"): MS})
    expect(receiver, of_host, host)
    expect(receiver, of_host, 'scopes=~".*,all,.*"', 'region="wést, {1}"', 'event="cpu"',
           'graphite_host="db7_example"')
    expect(receiver, of_slice, host, scope("system.slice"))
    expect(receiver, of_web, host, scope("system.slice/web.service"))
    expect(receiver, of_web, host, 'service_name="web.service"')
    expect(receiver, parsing, host, 'cgroup="system.slice/web.service"')
    expect(receiver, Counter({("web", "main", "lock"): 8 * MS}), host, profile_type=WAIT)
    for event, weight in [("page_faults", 900), ("cycles_P", 200)]:
        expect(receiver, Counter({("web", "main", "grow"): weight}), host,
               profile_type=f"{event}:{event}:count:{event}:count")


def check_large_and_hostile_profiles(receiver, directory):
    """Over the limits of samples, of a burst and of a label, each in a cgroup of its own."""
    made, expected = Snapshot(int(time.time()) - 90, host="large"), Counter()
    for index in range(16_100):
        frames = (f"outer{index // 128}", f"inner{index % 128}")
        made.stack(frames, 1, cgroup="many.service")
        expected["app", *frames] = MS
    for index in range(1300):
        name = f"{index}_".ljust(2100, "x")
        made.stack([name], 1, cgroup="long.service")
        expected["app", name[:2048]] = MS
    for name, shown in HOSTILE_NAMES.items():
        made.stack([name], 1, process=name, cgroup=name)
        expected[shown, shown] = MS
    made.stack("nested", 1, cgroup="/".join(["é" * 30] * 60))
    expected["app", "nested"] = MS
    assert "try again" not in push(receiver, made.save(directory / "large.json.zst"))
    expect(receiver, expected, 'host="large"')


def check_the_window_of_time(receiver, directory):
    kept = ProfileDir(directory / "window")
    old = kept.add(1, start=kept.epoch - 3600, host="window")
    ahead = kept.add(2, start=kept.epoch + 3600, host="window")
    kept.add(3, host="window")
    lines = push(receiver, kept.path, "--since", "2h", status=1).splitlines()
    for line, path in zip(lines, [old, ahead]):
        assert f"gave up {path.name}: HTTP status 400" in line and "ingestion window" in line
    assert lines[2:] == ["cpustall: pushed 3 profiles; gave up 0 profiles and 2 snapshots"]
    assert "no new snapshot" in push(receiver, kept.path, "--since", "2h")
    expect(receiver, minutes(3), 'host="window"')


@pytest.mark.sanitized
def test_labels_and_totals(mock, tmp_path):
    check_labels_and_totals(mock, tmp_path)
    assert {each.profile.duration_ns for each in mock.stored} == {60 * 10**9}


def test_it_keeps_within_the_limits(mock, tmp_path):
    check_large_and_hostile_profiles(mock, tmp_path)
    assert mock.broken_rules == [] and mock.repeats == 0


def test_the_receiver_decides_what_is_too_old(mock, tmp_path):
    check_the_window_of_time(mock, tmp_path)
    assert len(mock.requests) == 5


@pytest.mark.parametrize("check", [check_labels_and_totals, check_large_and_hostile_profiles,
                                   check_the_window_of_time])
def test_a_real_pyroscope_gives_the_same_back(real, check, tmp_path):
    check(real, tmp_path)


def test_a_real_pyroscope_keeps_up_with_many_services(real, kept):
    services = [f"service{index}" for index in range(200)]
    kept.add(1, host="crowded", services=services)
    assert push(real, kept.path) == "cpustall: pushed 200 profiles\n"
    expect(real, minutes(1, services=services), 'host="crowded"')


def test_each_run_sends_what_is_new(mock, kept):
    kept.add(1, start=kept.epoch - 1500)
    kept.add(2).with_name("kept.json.zst").touch()
    assert "renamed snapshots are left out (1)" in push(mock, kept.path)
    assert "no new snapshot" in push(mock, kept.path)
    kept.add(3, start=kept.epoch - 1400)  # the clock has stepped back
    kept.add(4, host="second")
    kept.add(5)
    push(mock, kept.path)
    assert mock.query() == minutes(2, 3, 4, 5) and mock.repeats == 0
    with Mock() as other:
        push(other, kept.path, "--since", f"@{kept.epoch + 5 * 60}")
        assert other.query() == minutes(5)


def test_it_follows_through_an_outage_and_a_new_directory(kept, follow):
    port = free_port()
    kept.add(1)
    process = follow(f"http://127.0.0.1:{port}", kept.path)
    assert "cannot push, and will try again" in process.stderr.readline()
    kept.add(2)
    with Mock(port) as mock:
        wait_for(lambda: mock.query() == minutes(1, 2), "the backlog")
        kept.add(3)
        wait_for(lambda: mock.query() == minutes(1, 2, 3), "a new snapshot")
        kept.clear()
        kept.add(1, start=kept.epoch + 600)
        wait_for(lambda: mock.query() == minutes(1, 2, 3) + minutes(1), "a serial number's reuse")
        assert "another cpustall push" in push(mock, kept.path, status=1)
        messages = finish(process)
    assert "answers again" in messages and "pushed 12 profiles\n" in messages and not mock.repeats


def test_it_backs_off_and_repeats_only_what_had_no_answer(mock, kept):
    kept.add(1)
    busy = connect_error("resource_exhausted", "push rate limit exceeded")
    busy.headers["Retry-After"] = "1"
    mock.before = fail_with(busy, None, connect_error("unavailable", "down"), Refusal(408),
                            Refusal(502))
    mock.after = fail_with(None, None, ConnectionError())
    push(mock, kept.path)
    assert mock.query() == minutes(1) and mock.repeats == 1
    pauses = [b.arrival - a.arrival for a, b in zip(mock.requests, mock.requests[1:])]
    assert all(pause >= least for pause, least in zip(pauses, [1, 0, 0.25, 0.5, 1]))


@pytest.mark.parametrize("number, repeats", [(signal.SIGKILL, 1), (signal.SIGTERM, 0)])
def test_a_restart_at_any_profile_leaves_no_gap(mock, kept, follow, number, repeats):
    for serial in (1, 2, 3):
        kept.add(serial)
    stops = 0
    while len(mock.query()) < 9:
        started, limit = threading.Event(), len(mock.stored) + 2
        mock.after = lambda _: len(mock.stored) == limit and started.wait() and process.send_signal(
            number)
        process = follow(mock.url, kept.path)
        started.set()
        wait_for(lambda: process.poll() is not None or len(mock.query()) == 9, "the signal")
        stops += process.poll() is not None and len(mock.query()) < 9
    assert mock.query() == minutes(1, 2, 3)
    assert stops >= 4 and mock.repeats == stops * repeats


def test_in_the_background_of_a_script_it_outlasts_ctrl_c(mock, kept, spawn):
    kept.add(1)
    process = spawn(["env", "--ignore-signal=INT", CLI, "push", mock.url, kept.path, "--follow"])
    wait_for(lambda: mock.query() == minutes(1), "the first minute")
    process.send_signal(signal.SIGINT)
    kept.add(2)
    wait_for(lambda: process.poll() is not None or mock.query() == minutes(1, 2), "the second")
    assert process.poll() is None
    finish(process)


@pytest.mark.sanitized
def test_merged_pruned_and_damaged_snapshots(mock, kept):
    kept.add(1)
    kept.add(2)
    push(mock, kept.path)
    kept.add(1, 2)  # sent already
    kept.add(3)
    kept.add(3, 4)  # not sent at all, and one of its parts is still there
    kept.add(5)
    assert push(mock, kept.path) == "cpustall: pushed 6 profiles\n"
    kept.clear()
    mixed, after_gap, damaged = kept.add(5, 6), kept.add(9), kept.add(10)
    damaged.write_bytes(damaged.read_bytes()[:40])
    kept.add(11)
    lines = push(mock, kept.path, status=1).splitlines()
    assert f"gave up {mixed.name}: its unsent minutes were merged" in lines[0]
    assert f"gave up 2 snapshots before {after_gap.name}: removed" in lines[1]
    assert f"gave up {damaged.name}: " in lines[2] and "and 4 snapshots" in lines[3]
    assert "no new snapshot" in push(mock, kept.path)
    assert mock.query() == minutes(1, 2, 3, 4, 5, 9, 11) and mock.repeats == 0


def test_a_merge_while_it_is_at_work(mock, kept):
    parts = [kept.add(serial) for serial in (1, 2, 3)][1:]

    def merge(_):
        if parts:
            kept.add(2, 3)
        while parts:
            parts.pop().unlink()
    mock.before = merge
    assert push(mock, kept.path) == "cpustall: pushed 6 profiles\n"
    assert mock.query() == minutes(1, 2, 3)


@pytest.mark.parametrize("refusal", [
    connect_error("invalid_argument", "bad \x1b[2J profile"), Refusal(413, "too large"),
    connect_error("resource_exhausted", "Maximum active series limit exceeded (5000/5000)")])
def test_a_refused_profile_is_named_and_the_rest_go_on(mock, kept, refusal):
    path = kept.add(1)
    mock.before = fail_with(None, refusal)
    messages = push(mock, kept.path, status=1)
    assert f"gave up the cpu profile of queue.service in {path.name}: HTTP status 4" in messages
    assert "\x1b" not in messages
    assert mock.query() == minutes(1, services=["db", "web"])


@pytest.mark.parametrize("answer", [
    Refusal(401), Refusal(404), Refusal(400, "Client sent an HTTP request to an HTTPS server."),
    Refusal(307, headers={"Location": "/login"}),
    Refusal(200, "<html>Log in", {"Content-Type": "text/html"})])
def test_a_wrong_set_up_loses_nothing(mock, kept, answer):
    kept.add(1)
    mock.before = fail_with(None, answer)
    assert "cannot push: " in push(mock, kept.path, status=1)
    push(mock, kept.path)
    assert mock.query() == minutes(1) and mock.repeats == 0


@pytest.mark.parametrize("count, side_by_side", [(3, False), (40, True)])
def test_profiles_go_side_by_side_only_to_keep_up(mock, kept, count, side_by_side):
    services = [f"service{index}" for index in range(count)]
    kept.add(1, services=services, seconds=60 if count == 3 else 6)
    in_flight, crowds = set(), []

    def slow(request):
        in_flight.add(id(request))
        time.sleep(0.2)
        crowds.append(len(in_flight))
        in_flight.remove(id(request))
        if len(crowds) == 10:
            raise Refusal(503)
    mock.before = slow
    push(mock, kept.path)
    assert (max(crowds) > 1) == side_by_side
    assert mock.query() == minutes(1, services=services) and mock.repeats == 0


@pytest.mark.sanitized
def test_tls_and_credentials(kept, tmp_path, follow):
    server = certificate(tmp_path / "server.pem", "IP:127.0.0.1")
    client = certificate(tmp_path / "client.pem", "DNS:client.test")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(server)
    secret = tmp_path / "secret"
    secret.write_text("fleet:pass:word\n")
    options = ["--client-cert", client, "--credentials", secret, "--tenant", "shop"]
    kept.add(1)

    def expire_the_password(request):
        if request.headers["Authorization"] != "Bearer new-token":
            secret.write_text("Bearer new-token\r\n")
            raise Refusal(401)
    with Mock(tls=tls) as mock:
        mock.before = expire_the_password
        assert "certificate" in push(mock, kept.path, *options, status=1)
        assert not mock.requests
        process = follow(mock.url, kept.path, "--ca-file", server, *options)
        wait_for(lambda: mock.query() == minutes(1), "the new token to be used")
        assert "word" not in finish(process)
    headers = mock.requests[0].headers
    assert headers["Authorization"] == f"Basic {base64.b64encode(b'fleet:pass:word').decode()}"
    assert headers["X-Scope-OrgID"] == "shop"


def test_a_proxy_and_a_path_in_the_url(mock, kept, monkeypatch):
    kept.add(1)
    with Mock() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        cpustall("push", f"{mock.url}/profiles/", kept.path)
    assert {each.target for each in proxy.stored} == {
        f"{mock.url}/profiles/push.v1.PusherService/Push"}
    assert not mock.requests


@pytest.mark.parametrize("arguments, status, message", [
    ("", 2, "takes Pyroscope's URL"), ("{address} {dir}", 2, "URL must be"),
    ("{url}/?a=b {dir}", 2, "URL must be"), ("http:// {dir}", 2, "URL must be"),
    ("http://me:hunter2@{address} {dir}", 2, "--credentials"),
    ("{url} {dir} --label a-b=c", 2, "NAME=VALUE"), ("{url} {dir} --label a=", 2, "1 to 2048"),
    ("{url} {dir} --label host=a", 2, "taken"), ("{url} {dir} --label a=b --label a=c", 2, "taken"),
    ("{url} {dir} --tenant a\nb", 2, "--tenant takes"),
    ("{url} {dir}/absent", 1, "No such file"), ("{url} {text}", 1, "not a snapshot"),
    ("{url} {text} --follow", 1, "for a directory"),
    ("{url} {dir} --credentials {text}", 1, "one line"),
    ("{url} {dir} --ca-file {dir}/absent", 1, "cannot read"),
    ("{url} {dir} --credentials /dev/stdin", 2, "regular file"),
    ("{url} {dir} --state {text}", 1, "not a state file"),
    ("{url} {dir} --state {text}/below", 1, "cannot write"),
])
def test_wrong_input_sends_and_changes_nothing(mock, kept, tmp_path, arguments, status, message):
    kept.add(1)
    text = tmp_path / "text"
    text.write_text("me:hunter2\nmore\n")
    words = arguments.format(url=mock.url, address=mock.url.removeprefix("http://"), dir=kept.path,
                             text=text)
    messages = cpustall("push", *filter(None, words.split(" ")), status=status,
                        input=b"me:hunter2\n").stderr
    assert message in messages and "hunter2" not in messages
    assert not mock.requests and text.read_text() == "me:hunter2\nmore\n"


def test_the_plugin_has_nothing_of_libcurl():
    assert b"libcurl" in CLI.read_bytes()
    assert b"libcurl" not in (PLUGIN_DIR / "cpustall.so").read_bytes()
