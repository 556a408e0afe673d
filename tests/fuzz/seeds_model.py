"""Each built-in model, made to apply to any CPU."""
import json

from harness.paths import SOURCE


def write_seeds(directory):
    for file in (SOURCE / "conf/models").glob("*.json"):
        (directory / file.name).write_text(json.dumps(json.loads(file.read_text()) | {"cpus": "*"}))
