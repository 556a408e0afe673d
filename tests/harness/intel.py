"""Intel's own event lists and metrics (intel/perfmon), which the built-in models are held to."""
import json
import re

from harness.paths import recorded

FILES = {"icl": "icelake", "icx": "icelakex", "spr": "sapphirerapids", "emr": "emeraldrapids",
         "gnr": "graniterapids"}
# Intel's notation for the fixed counters, and the codes that Linux knows them by.
FIXED = {"INST_RETIRED.ANY": 0xc0, "CPU_CLK_UNHALTED.THREAD": 0x3c}
METRICS = {f"PERF_METRICS.{name}": (0x8000 + (index << 8), 0) for index, name in enumerate(
    "RETIRING BAD_SPECULATION FRONTEND_BOUND BACKEND_BOUND HEAVY_OPERATIONS BRANCH_MISPREDICTS "
    "FETCH_LATENCY MEMORY_BOUND".split())}
# Where a modifier's number goes in a code, and how wide it is.
MODIFIERS = {"u": (8, 0xff), "e": (18, 1), "c": (24, 0xff)}
OUR_NAMES = {"ICache_Misses": "icache", "ITLB_Misses": "itlb"}
WITH_LEVEL_3 = {"Memory_Bound", "Core_Bound", "Fetch_Latency", "Fetch_Bandwidth"}


def event_list(model):
    return recorded(f"intel/{FILES[model]}_core.json")


def codes(model):
    """The config and config1 of each event."""
    def code(event):
        def field(key):
            return int(event[key].split(",")[0], 0)
        config = (field("EventCode") | field("UMask") << 8 | field("EdgeDetect") << 18
                  | field("Invert") << 23 | field("CounterMask") << 24)
        return FIXED.get(event["EventName"], config), field("MSRValue")
    return {event["EventName"]: code(event)
            for event in json.loads(event_list(model).read_text())["Events"]}


def code_in_formula(name, plain_codes):
    event, *modifiers = name.removesuffix(":perf_metrics").split(":")
    config, config1 = METRICS.get(event) or plain_codes[event]
    for modifier in modifiers:
        shift, mask = MODIFIERS[modifier[0]]
        config = config & ~(mask << shift) | int(modifier[1:], 0) << shift
    return config, config1


def our_name(name):
    return OUR_NAMES.get(name, name.lower())


def nodes(model):
    """The part of the top-down tree that cpustall has, by its names."""
    metrics = json.loads(recorded(f"intel/{FILES[model]}_metrics.json").read_text())["Metrics"]
    return {our_name(node["MetricName"]): node for node in metrics
            if node["Category"] == "TMA" and not re.match("Info|Bottleneck", node["MetricName"])
            and (node["Level"] < 3 or node.get("ParentCategory") in WITH_LEVEL_3)}


def percent(node, count_of, smt):
    """Intel writes its formulas in Python."""
    names = {event["Alias"]: count_of(event["Name"]) for event in node["Events"]}
    constants = {"HYPERTHREADING_ON": smt, "THREADS_PER_CORE": 2 if smt else 1}
    names |= {constant["Alias"]: constants[constant["Name"]] for constant in node["Constants"]}
    return eval(node["Formula"], {"__builtins__": {"min": min, "max": max}}, names)


def is_flagged(node, all_nodes, percents):
    by_legacy_name = {other["LegacyName"]: percents[name] for name, other in all_nodes.items()}
    names = {metric["Alias"]: by_legacy_name[metric["Value"]]
             for metric in node["Threshold"]["ThresholdMetrics"]}
    return eval(node["Threshold"]["Formula"], {"__builtins__": {}}, names)
