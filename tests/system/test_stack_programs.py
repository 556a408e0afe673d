"""Call stacks of real programs, as collectd values and beside libunwind's own."""
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import real_programs
from harness.collectd import Collectd
from harness.paths import BUILD, SOURCE, sanitizers
from harness.processes import wait_for
from harness.profiles import samples_so_far, stop_and_read
from harness.programs import compile_program, sample_workload
from harness.scenes import Stage, assert_mostly, scenes_program

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
SPLIT = {("accept_client", "parse_request"): 60, ("run_query", "search_index"): 30,
         ("finish_client", "write_reply"): 10}


def watch(collectd, process, frequency=999, stacks=""):
    return collectd(f"""
        Target "pid" {process.pid}
        MaxCpuPercent 100
        <Stacks>
          Frequency {frequency}
          {stacks}
        </Stacks>""", interval=0.5, favoured=True)


def share(rounds, family, pattern, instance="cpu-all"):
    """The percentage, over all these intervals, of the series whose names match."""
    weights = [values.family("stack", instance, "count").get("weight", 0) for values in rounds]
    return sum(weight * value for values, weight in zip(rounds, weights)
               for name, value in values.family(family, instance, "percent").items()
               if re.fullmatch(pattern + "-[0-9a-f]{8}", name)) / sum(weights)


def wait_for_function(daemon, pattern, least=1):
    return daemon.wait_round(lambda values: any(
        re.search(pattern, name) and value >= least
        for name, value in values.family("function_total", "cpu-all").items()), pattern)


@pytest.mark.sanitized
def test_a_known_split_comes_out_within_three_points(spawn, collectd):
    daemon = watch(collectd, spawn([sample_workload()]), frequency=2999)
    daemon.wait_until(lambda: samples_so_far(daemon) >= 5000, "5,000 samples", timeout=120)
    rounds = daemon.rounds()
    assert share(rounds, "function_total", "sample_workload-main") > 99
    for family, frames in (("function_total", "{1}"), ("function_self", "{1}"),
                           ("stack", ".*main__{0}__{1}")):
        shares = {calls: share(rounds, family, "sample_workload-" + frames.format(*calls))
                  for calls in SPLIT}
        # The split is of the program's own code. Interrupts count in its totals alone.
        own = sum(shares.values())
        assert own > (99 if family == "function_total" else 90), family
        assert {calls: 100 * percent / own for calls, percent in shares.items()} == pytest.approx(
            SPLIT, abs=3), family


def test_redis_under_load_has_named_stacks_that_reach_main(spawn, collectd, cleanup):
    socket = cleanup.enter_context(Stage()).directory / "redis.sock"
    server = spawn(real_programs.redis_server(socket), **QUIET)
    wait_for(socket.exists, "redis to listen")
    daemon = watch(collectd, server)
    spawn(real_programs.redis_load(socket), **QUIET)
    daemon.wait_until(lambda: samples_so_far(daemon) >= 700, "samples")
    assert share(daemon.rounds(), "function_total", "redis_server-_start") == 0
    stacks = stop_and_read(daemon).of("redis-server")
    assert_mostly(stacks, "main", "aeMain", share=0.95)
    assert_mostly(stacks, "processCommand", "call", share=0.05)


def test_stacks_equal_those_of_uncached_libunwind(tmp_path):
    commands = [real_programs.python(), real_programs.cc1_on_arithmetic(tmp_path, 600),
                real_programs.xz(), [scenes_program(), "signalled"],
                [scenes_program(), "realigned"]]
    samples = same = 0
    differences = []
    for command, count in zip(commands, [2500, 2500, 1000, 300, 300]):
        *lines, summary = subprocess.check_output(
            [BUILD / "tests/stacks/reference", str(count), *command], text=True, timeout=120,
            env={**os.environ, "STACK_SCENES_BURN_MS": "60000"}).splitlines()
        totals = json.loads(summary)
        assert totals["samples"] >= count and totals["frames"] > 4 * count, command
        samples, same = samples + totals["samples"], same + totals["same"]
        differences += lines
    assert same >= 0.999 * samples, "\n".join(differences[:20])


def test_a_larger_copy_makes_deep_stacks_whole_and_recursion_counts_once(spawn, collectd):
    deep = spawn(["env", "STACK_SCENES_BURN_MS=600000", scenes_program(), "recursive", 100])
    small, large = (watch(collectd, deep, stacks=f"StackSize {size}") for size in (8192, 49152))
    values = wait_for_function(small, "-recurse-", least=95)
    assert values.family("health")["complete_stacks_percent"] < 5
    assert values.family("drops")["truncated_stacks"] > 0
    values = wait_for_function(large, "-recurse-", least=95)
    assert values.family("health")["complete_stacks_percent"] >= 95
    assert 95 <= share([values], "function_total", "stack_scenes-recurse") <= 100.001


def test_page_faults_and_cpu_have_their_own_stacks_in_each_cgroup():
    with Stage() as stage:
        stage.watch('Event "cpu"\nEvent "page-faults"', f'Cgroup "{stage.cgroup.path}/*"')
        for scene in "faults", "plain":
            stage.start(*stage.cgroup.child(scene).wrap([
                "env", "STACK_SCENES_BURN_MS=600000", stage.install(scene), scene]), finishes=False)

        def hottest(values, event, scope):
            names = [name for name in values.instances("function_total")
                     if re.fullmatch(f"{event}-{scope}", name)]
            shares = values.family("function_total", names[0]) if names else {}
            return {name.split("-")[1] for name, value in shares.items() if value > 90}

        stage.daemon.wait_round(lambda values: "faults" in hottest(values, "page_faults", "all")
                                and "faults" in hottest(values, "cpu", "cgroup-.*faults.*")
                                and "leaf" in hottest(values, "cpu", "cgroup-.*plain.*")
                                and "leaf" not in hottest(values, "cpu", "all"))


def forget_map(cleanup, process):
    cleanup.callback(Path(f"/tmp/perf-{process.pid}.map").unlink, missing_ok=True)


def test_node_functions_are_named_from_its_perf_map(spawn, collectd, cleanup, tmp_path):
    node = spawn(["node", "--perf-basic-prof", "-e", """
        function mixNumbers(x) { for (let i = 0; i < 1e5; i++) x = (x * 31 + i) % 9973; return x; }
        for (let x = 1; ; ) x = [x].map(mixNumbers)[0];"""], cwd=tmp_path)
    forget_map(cleanup, node)
    daemon = watch(collectd, node, stacks="Top 100")
    values = wait_for_function(daemon, "^node-mixNumbers", least=50)
    assert values.family("health")["complete_stacks_percent"] > 50


def test_without_runtimes_java_is_named_once_it_writes_its_perf_map(spawn, collectd, cleanup):
    java = spawn(["java", "-XX:+PreserveFramePointer", "-XX:CompileCommand=quiet",
                  "-XX:CompileCommand=dontinline,Hot::mix", "-XX:+UseSerialGC",
                  SOURCE / "tests/system/programs/Hot.java"], stdout=subprocess.PIPE)
    forget_map(cleanup, java)
    assert java.stdout.readline() == b"warm\n"
    daemon = watch(collectd, java, stacks="Runtimes false")
    wait_for_function(daemon, "^java-_jit_-", least=50)
    subprocess.run(["jcmd", str(java.pid), "Compiler.perfmap"], check=True, **QUIET)
    values = wait_for_function(daemon, "^java-long_Hot_mix_long_-", least=50)
    assert values.family("health")["complete_stacks_percent"] > 50


@pytest.mark.parametrize("shared_symbols", ["false", "true"])
def test_another_plugin_can_still_throw_and_cancel(spawn, cleanup, tmp_path, shared_symbols):
    plugin = compile_program("throwing_plugin.cc", "-shared", "-fPIC", name="throwing.so",
                             compiler="g++")
    # A sanitizer can intercept a throw only if the C++ library is there from the start.
    daemon = Collectd(tmp_path, f'Target "pid" {spawn(["sleep", 600]).pid}',
                      preload=["libstdc++.so.6"] if sanitizers() else [],
                      extra=f'PluginDir "{plugin.parent}"\nLoadPlugin throwing')
    daemon.config.write_text(daemon.config.read_text().replace(
        "LoadPlugin cpustall", f"<LoadPlugin cpustall>\nGlobals {shared_symbols}\n</LoadPlugin>"))
    cleanup.enter_context(daemon)
    message, = daemon.wait_until(lambda: daemon.messages("throwing:"), "the other plugin")
    assert message.endswith("caught, 2 destructors")
