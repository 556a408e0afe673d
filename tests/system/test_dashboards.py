"""The committed dashboards, against their source and Grafana's schema. test_writers.py runs their
queries."""
import json
import shutil
import subprocess

import pytest
import yaml

from harness.shipped import CONF

GRAFANA = CONF / "grafana"
DASHBOARDS = sorted((GRAFANA / "dashboards").glob("*/*.json"))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the source, after `npm run build`."""
    copy = tmp_path_factory.mktemp("grafana") / "source"
    shutil.copytree(GRAFANA / "source", copy,
                    ignore=shutil.ignore_patterns("node_modules", "build"))
    for command in ["ci", "--prefer-offline"], ["run", "build"]:
        subprocess.run(["npm", *command], cwd=copy, check=True)
    return copy


def faults(source, files):
    result = subprocess.run(["node", source / "build/check.js", *files], capture_output=True,
                            text=True)
    assert result.returncode == bool(result.stdout) and not result.stderr, result.stderr
    return result.stdout


def test_the_committed_json_is_what_the_source_generates(source):
    def contents(directory):
        return {path.relative_to(directory): path.read_text() for path in directory.glob("*/*")}
    assert len(DASHBOARDS) == 6
    assert contents(source.parent / "dashboards") == contents(GRAFANA / "dashboards"), (
        "run `npm ci && npm run build` in conf/grafana/source")


def test_schema_panel_types_and_units(source):
    assert faults(source, DASHBOARDS) == ""


def test_the_check_finds_each_kind_of_fault(source, tmp_path):
    good = (GRAFANA / "dashboards/prometheus/host.json").read_text()
    mistakes = {"graphTooltip": "graphToolTip", "cellGap": "cellGaps", "timeseries": "timeserie",
                "bottom": "below", "percent": "per_cent", "ns": "nanos"}
    for right, wrong in mistakes.items():
        (tmp_path / f"{right}.json").write_text(good.replace(f'"{right}"', f'"{wrong}"'))
    found = faults(source, list(tmp_path.iterdir())).splitlines()
    for right, wrong in mistakes.items():
        assert any(f"/{right}.json: " in line and wrong in line for line in found), wrong


def test_provisioning_names_the_dashboards_and_their_data_sources():
    provisioning = GRAFANA / "provisioning"
    provider, = yaml.safe_load((provisioning / "dashboards/cpustall.yaml").read_text())["providers"]
    assert (CONF / provider["options"]["path"].removeprefix("/usr/share/cpustall/")).is_dir()
    for path in DASHBOARDS:
        file = provisioning / f"datasources/{path.parent.name}.yaml"
        settings = yaml.safe_load(file.read_text())
        chooser = json.loads(path.read_text())["templating"]["list"][0]
        assert chooser["query"] == settings["datasources"][0]["type"]


def test_the_lock_file_works_with_any_registry():
    assert '"resolved"' not in (GRAFANA / "source/package-lock.json").read_text()
