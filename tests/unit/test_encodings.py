"""What names and files resolve to on each simulated CPU."""
import json
import platform
import re
import subprocess
from dataclasses import dataclass, replace

import pytest

from harness import intel
from harness.paths import BUILD, SOURCE
from harness.pmu_models import MODELS, neoverse
from harness.pmu_sim import Machine

x86_tables = pytest.mark.skipif(platform.machine() != "x86_64",
                                reason="libpfm4 is built with its own architecture's tables only")
INTEL_LISTS = ["icl", "icx", "spr", "gnr"]


@dataclass
class Answers:
    description: str
    trouble: str
    events: dict

    def code(self, name):
        assert isinstance(self.events[name], dict), self.events[name]
        return self.events[name]["config"], self.events[name]["config1"]


def parse_line(line):
    """An event's fields, or the reason why there is no event."""
    state, *words = line.split()
    if state != "ok":
        return line
    return {key: int(value, 0) for key, value in (word.split("=") for word in words)}


@pytest.fixture
def encode(tmp_path_factory):
    def run(model, names, *arguments, **machine):
        names = list(names)
        simulated = Machine(tmp_path_factory.mktemp("machine"), model, **machine)
        output = subprocess.run(simulated.command([BUILD / "tests/unit/encode_events", *arguments]),
                                input="".join(f"{name}\n" for name in names), text=True,
                                errors="replace", stdout=subprocess.PIPE, check=True).stdout
        description, trouble, *lines = output.splitlines()
        return Answers(description, trouble, dict(zip(names, map(parse_line, lines), strict=True)))
    return run


def defined_by(file):
    model = json.loads((SOURCE / f"conf/models/{file}.json").read_text())
    inherited = defined_by(model["extends"]) if "extends" in model else set()
    return inherited | {name for name in model.get("events", {}) if name.isupper()}


@pytest.mark.parametrize("model, file, unlisted", [
    ("icl", "icelake", {"TOPDOWN.BR_MISPREDICT_SLOTS"}),
    ("icx", "icelake-sp", {"TOPDOWN.BR_MISPREDICT_SLOTS", "L2_RQSTS.MISS", "L2_RQSTS.REFERENCES"}),
    ("spr", "sapphirerapids", set()),
    ("gnr", "graniterapids", {"ARITH.INT_DIVIDER_ACTIVE"})])
def test_every_built_in_encoding_is_intels(encode, model, file, unlisted):
    expected, names = intel.codes(model), defined_by(file) - unlisted
    answers = encode(model, [*names, "frontend", "memloads"])
    assert len(names) > 15
    assert {name: answers.code(name) for name in names} == {name: expected[name] for name in names}
    assert answers.code("frontend") == expected["FRONTEND_RETIRED.LATENCY_GE_8"]
    assert answers.code("memloads")[0] == expected["MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32"][0]


@x86_tables
@pytest.mark.parametrize("model", INTEL_LISTS)
def test_no_name_in_intels_list_gets_a_wrong_code(encode, model):
    expected = intel.codes(model)
    del expected["CPU_CLK_UNHALTED.REF_TSC"]  # It is asked for as the generic ref-cycles.
    answers = encode(model, expected)
    known = [name for name in expected if isinstance(answers.events[name], dict)]
    assert len(known) > 0.75 * len(expected)
    assert {name: answers.code(name) for name in known} == {name: expected[name] for name in known}


@pytest.mark.sanitized
@pytest.mark.parametrize("model", INTEL_LISTS)
def test_an_event_list_gives_all_of_intels_names_to_an_unknown_cpu(encode, model):
    expected = intel.codes(model)
    answers = encode("future", expected, "--list", intel.event_list(model))
    assert answers.trouble == ""
    assert {name: answers.code(name) for name in expected} == expected


@x86_tables
def test_a_known_wrong_event_is_right_in_every_spelling(encode):
    expected = {"TOPDOWN:BACKEND_BOUND_SLOTS": (0x2a4, 0), "topdown.bad_spec_slots": (0x4a4, 0),
                "spr::TOPDOWN:MEMORY_BOUND_SLOTS": (0x10a4, 0), "UOPS_RETIRED:u:MS": (0x4c2, 8),
                "INT_MISC:UNKNOWN_BRANCH_CYCLES:c=2": (0x20040ad, 7),
                "CPU_CLK_UNHALTED:THREAD:k": (0x3c, 0), "EXE:AMX_BUSY:U": (0x2b7, 0)}
    answers = encode("emr", [*expected, "TOPDOWN:BAD_SPEC_SLOTS:mg=1", "icl::BACLEARS:ANY"])
    assert {name: answers.code(name) for name in expected} == expected
    assert "takes only the modifiers" in answers.events["TOPDOWN:BAD_SPEC_SLOTS:mg=1"]
    assert "no event" in answers.events["icl::BACLEARS:ANY"]


@x86_tables
def test_an_event_that_libpfm_has_right_keeps_its_modifiers_though_a_model_defines_it(encode):
    name = "MEM_LOAD_RETIRED:L3_MISS:intx=1"
    assert encode("icx", [name]).code(name) == (1 << 32 | 0x20d1, 0)


@pytest.mark.parametrize("model", ["icx", "spr", "emr", "gnr"])
def test_a_top_down_node_is_sampled_on_the_event_that_intel_locates_it_with(encode, model):
    nodes, codes = intel.nodes(model), intel.codes(model)
    answers = encode(model, nodes)
    located = {name: node["LocateWith"].split(";")[0] for name, node in nodes.items()
               if node["LocateWith"] not in ("", "#NA")}
    assert len(located) > 20
    assert {name: answers.code(name) for name in located} == {
        name: codes[event] for name, event in located.items()}
    assert answers.events["l3_miss_bound"]["precise"] and not answers.events["divider"]["precise"]
    assert all("has no event that locates" in answers.events[name]
               for name in nodes.keys() - located)


@pytest.mark.sanitized
def test_raw_generic_and_sysfs_spellings(encode):
    expected = {"r19c": (4, 0x19c), "0x19C": (4, 0x19c), "r19c:c=6:i": (4, 0x680019c),
                "r1ad:c1:e1": (4, 0x10401ad), "cpu/event=0x9c,umask=1,cmask=6/": (4, 0x600019c),
                "topdown-fe-bound": (4, 0x8200), "bus-cycles": (0, 6), "major-faults": (1, 6),
                "perf::PERF_COUNT_HW_CPU_CYCLES": (0, 0), "L1-dcache-load-misses": (3, 0x10000),
                "page-faults": (1, 2)}
    wrong = ["cpu/event=0x100/", "cpu/colour=1/", "bus-cycles:c=1", "r19c:u=0:k=0"]
    answers = encode("spr", [*expected, *wrong, "r19c:u", "cpu/event=0x3c/k", "cycles:pp"])
    assert {name: (answers.events[name]["type"], answers.events[name]["config"])
            for name in expected} == expected
    assert all(answers.events[name].startswith("broken") for name in wrong)
    assert [(answers.events[name]["user"], answers.events[name]["kernel"])
            for name in ["r19c", "r19c:u", "cpu/event=0x3c/k"]] == [(1, 1), (1, 0), (0, 1)]
    assert answers.events["cycles:pp"]["precise"] == 2


def test_the_fixed_names_of_collectds_intel_pmu_plugin_are_all_known(encode):
    names = """cpu-cycles instructions cache-references cache-misses branches branch-misses
        bus-cycles cpu-clock task-clock context-switches cpu-migrations page-faults minor-faults
        major-faults alignment-faults emulation-faults""".split()
    accesses = "loads load-misses prefetches prefetch-misses stores store-misses".split()
    for cache, count in {"L1-dcache": 6, "LLC": 6, "dTLB": 6, "L1-icache": 4, "iTLB": 2,
                         "branch": 2}.items():
        names += [f"{cache}-{access}" for access in accesses[:count]]
    events = encode("icx", names).events
    assert [name for name in names if not isinstance(events[name], dict)] == []
    assert len({(event["type"], event["config"]) for event in events.values()}) == 42


@pytest.mark.sanitized
def test_a_misspelt_event_gets_the_nearest_names(encode):
    events = encode("spr", ["L2_RQST.MISS", "cache-mises", "qqqqqqqq"]).events
    assert "the nearest names are L2_RQSTS.MISS" in events["L2_RQST.MISS"]
    assert "the nearest names are cache-misses" in events["cache-mises"].lower()
    assert events["qqqqqqqq"] == 'broken no event "qqqqqqqq" is known for this CPU'


@x86_tables
@pytest.mark.parametrize("model, name, config", [
    ("clx", "UOPS_ISSUED.STALL_CYCLES", 0x180010e), ("zen4", "RETIRED_UCODE_OPS", 0x1000000c2)])
def test_libpfm_tables_follow_cpuinfo_and_not_the_environment(encode, monkeypatch, model, name,
                                                              config):
    monkeypatch.setenv("LIBPFM_FORCE_PMU", "nhm")
    assert encode(model, [name]).code(name) == (config, 0)


@pytest.mark.parametrize("model, auxiliary", [("skx", 0), ("icx", 0), ("spr", 0x8203),
                                              ("emr", 0x8203), ("hybrid", 0x8203), ("gnr", 0),
                                              ("future", 0)])
def test_load_sampling_has_its_auxiliary_event_where_needed(encode, model, auxiliary):
    event = encode(model, ["memloads"]).events["memloads"]
    assert (event["config"], event["precise"], event["auxiliary"]) == (0x1cd, 2, auxiliary)


@pytest.mark.parametrize("model, guest", [("spr", True), ("zen4", False), ("none", False)])
def test_precise_events_are_unsupported_without_pebs(encode, model, guest):
    events = encode(model, ["memloads", "frontend", "page-faults"], guest=guest).events
    assert events["memloads"].startswith("unsupported")
    assert events["frontend"].startswith("unsupported")
    assert events["page-faults"]["type"] == 1


def test_an_e_core_uses_its_own_pmu_and_none_of_the_p_cores_codes(encode):
    events = encode("hybrid", ["cycles", "L2_RQSTS.MISS", "r19c", "cpu_atom/event=0x71/"],
                    "--cpu", "3").events
    own_type = events["cpu_atom/event=0x71/"]["type"]
    assert own_type != 4 and events["cycles"]["config"] == own_type << 32
    assert "no event" in events["L2_RQSTS.MISS"] and "no event" in events["r19c"]


@pytest.mark.parametrize("like, changes, name", [
    ("skx", {}, "Skylake-SP"), ("clx", {}, "Cascade Lake"), ("tgl", {}, "Tiger Lake"),
    ("icd", {}, "Ice Lake-SP or -D"), ("emr", {}, "Emerald"), ("gnr", {"number": 0xae}, "Granite"),
    ("hybrid", {"number": 0xba}, "Raptor Lake P-core"), ("hybrid", {"number": 0xaa}, "Meteor"),
    ("future", {"family": 19, "number": 0x8f}, "from sysfs"), ("zen3", {}, "generic"),
    ("zen3", {"number": 0x21}, "generic"), ("zen4", {"number": 0xa0}, "Zen 4"),
    ("zen5", {"number": 0x44}, "Zen 5")])
def test_the_model_follows_the_signature(encode, like, changes, name):
    description = encode(replace(MODELS[like], **changes), []).description
    assert name in description.partition("with model")[2]


@pytest.mark.parametrize("cpu, signature, name", [
    ((0xd49, 0, 0), "ARM-41-D49-0-0", "Neoverse N2 up to r0p2"),
    ((0xd49, 0, 0, 0x6d), "ARM-6D-D49-0-0", "Neoverse N2 up to r0p2"),
    ((0xd49, 0, 10), "ARM-41-D49-0-A", "Neoverse N2"),
    ((0xd49, 1, 0), "ARM-41-D49-1-0", "Neoverse N2"),
    ((0xd0c, 3, 1), "ARM-41-D0C-3-1", "generic"),
    ((0xd4f, 0, 0, 0x48), "ARM-48-D4F-0-0", "generic")])
def test_an_arm_model_follows_the_part_and_its_revision(encode, cpu, signature, name):
    assert encode(neoverse(*cpu), []).description.endswith(
        f"({signature}), PMU armv8_pmuv3_0 with model {name}")


def test_the_manuals_model_loads_and_is_for_no_real_cpu(encode, tmp_path):
    [text] = re.findall(r"```json\n(.*?)```", (SOURCE / "docs/events.md").read_text(), re.S)
    (tmp_path / "model.json").write_text(text)
    # Arm keeps implementer 0 for software. The pattern names no revision, and so takes any.
    answers = encode(neoverse(0x123, 1, 2, implementer=0), [], "--model", tmp_path / "model.json")
    assert answers.description.endswith("My CPU") and not answers.trouble


LIST = {"Events": [{"EventName": "MY.EVENT", "EventCode": "0x2A,0x2B", "UMask": "0x01",
                    "CounterMask": "10", "Invert": "1", "MSRValue": "0x10001"}]}
MODEL = {"name": "Mine", "extends": "intel", "cpus": ["GenuineIntel-6-FE"],
         "events": {"MY.EVENT": "ra80012a:config1=0x10001"}, "formulas": {"width": 8}}
SAME_MEANING = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte order mark": lambda text: "\ufeff" + text,
    "lower case": str.lower,
    "upper case": str.upper,
    "stray spaces": lambda text: re.sub(r'"([^"]*)"', r'" \1 "', text),
    "comments": lambda text: "// mine\n" + text.replace("{", "{ /* a */", 1),
    "other quoting": lambda text: text.replace('"10"', "10").replace(": 8", ': "8"'),
}


@pytest.mark.sanitized
@pytest.mark.parametrize("change", SAME_MEANING)
@pytest.mark.parametrize("option, document", [("--list", LIST), ("--model", MODEL)])
def test_files_as_people_write_them(encode, tmp_path, option, document, change):
    (tmp_path / "file.json").write_text(SAME_MEANING[change](json.dumps(document, indent=1)))
    answers = encode("future", ["MY.EVENT"], option, tmp_path / "file.json")
    assert (answers.trouble, answers.code("MY.EVENT")) == ("", (0xa80012a, 0x10001))


def list_with(**fields):
    return json.dumps([LIST["Events"][0], {**LIST["Events"][0], "EventName": "B", **fields}])


@pytest.mark.sanitized
@pytest.mark.parametrize("option, text, cause", [
    ("--list", None, "No such file"),
    ("--list", "", "line 1"),
    ("--list", '[\n{"a": 1,\n}]', "line 3"),
    ("--list", "[" * 10000, "nested over 16 deep"),
    ("--list", json.dumps(LIST).encode("utf-16"), "UTF-8"),
    ("--list", list_with(UMask="0x100"), 'event 2 (B): UMask is "0x100"'),
    ("--list", list_with(EventCode="2A"), 'EventCode is "2A"'),
    ("--list", json.dumps([{"EventName": "UNC_M_CAS_COUNT.RD", "Unit": "iMC"}]), "uncore"),
    ("--list", json.dumps([LIST["Events"][0], *({"EventName": f"{n:0250}", "EventCode": 1}
                                                for n in range(20000))]), "no room for more"),
    ("--model", json.dumps(MODEL | {"formula": {}}), 'unknown key "formula"; accepted:'),
    ("--model", json.dumps(MODEL | {"extends": "ice"}), "takes one of: skylake-sp"),
    ("--model", json.dumps(MODEL | {"libpfm": "spr."}), "names of PMUs"),
    ("--model", json.dumps(MODEL | {"locate": {"dram": "r1"}}), "is no top-down node"),
    ("--model", json.dumps(MODEL | {"cpus": []}), 'needs "cpus"'),
    ("--model", json.dumps(MODEL | {"events": {"A": 412}}), '"A" takes a code'),
    ("--model", json.dumps(MODEL | {"events": {f"{n:0250}": "r1" for n in range(20000)}}),
     "over 10000 names"),
    ("--model", json.dumps(MODEL | {"groups": {"a": [f"{n:0250}" for n in range(20000)]}}),
     "over 10000 names"),
    ("--model", json.dumps(MODEL | {"when": {"never": {"formulas": {"a": "1 +"}}}}), "at the end"),
], ids=lambda value: str(value)[:24])
def test_a_bad_file_is_left_out_whole_with_its_cause(encode, tmp_path, option, text, cause):
    file = tmp_path / "f"
    if text is not None:
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
    answers = encode("future", ["MY.EVENT", "cycles"], option, file)
    assert cause in answers.trouble and str(file) in answers.trouble
    assert "no event" in answers.events["MY.EVENT"] and answers.code("cycles") == (0x3c, 0)
