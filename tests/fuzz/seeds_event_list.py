"""Event lists in Intel's layout and in perf's."""
import json

EVENTS = [
    {"EventName": "OCR.A.B", "EventCode": "0x2A,0x2B", "UMask": "0x01", "MSRValue": "0x10001"},
    {"EventName": "INST_RETIRED.ANY", "UMask": "0x1", "SampleAfterValue": 2000003},
    {"EventName": "b", "EventCode": "0x1a0", "CounterMask": "6", "Invert": True, "EdgeDetect": "1",
     "AnyThread": None, "UMaskExt": "0x01", "Unit": "cpu_core"},
    {"EventName": "UNC_M_CLOCKTICKS", "Unit": "iMC"}, {"MetricName": "ipc"},
]


def write_seeds(directory):
    (directory / "intel").write_text("\ufeff" + json.dumps({"Header": {}, "Events": EVENTS}))
    (directory / "perf").write_text("/* a comment */" + json.dumps(EVENTS, indent=1))
