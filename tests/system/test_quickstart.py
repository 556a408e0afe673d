"""`packaging/quickstart run`, less its installing and building, which ran before any test."""
import os
import re
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest

from harness.paths import PLUGIN_DIR, SOURCE, sanitizers
from harness.programs import sample_workload


@pytest.fixture
def demo(tmp_path, spawn):
    if sanitizers():
        pytest.skip("the quickstart does not preload a sanitizer's runtime")
    (tmp_path / ".libs").symlink_to(PLUGIN_DIR)
    (tmp_path / "sample_workload").symlink_to(sample_workload())
    command = ["/usr/bin/python3", SOURCE / "packaging/demo.py", tmp_path]
    return lambda *flags: spawn([*command, *flags], stdout=subprocess.PIPE, text=True)


def test_it_prints_measurements_stays_up_to_be_scraped_and_leaves_nothing(demo):
    process = demo("--keep")
    output = ""
    for line in process.stdout:
        output += line
        if "Ctrl-C" in line:
            break
    assert re.search(r"stacks: sampling (cycles|cpu-clock)", output), output
    assert re.search(r"context_switches +[\d,]+", output)
    assert "Memory latency, by the probe" in output or "probe not available" in output
    hottest = re.search(r"Hottest functions.*\n +([\d.]+)% #+ +\w+-parse_request-", output)
    assert hottest and 40 < float(hottest.group(1)) < 80, output
    assert "main__accept_client__parse_request" in output
    assert Path(re.search(r"Dashboards: +(.*)", output).group(1)).is_dir()

    address = re.search(r"http://127\.0\.0\.1:\S+", output).group(0)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
        assert b"collectd_cpustall_stack_percent" in response.read()
    children = subprocess.check_output(["pgrep", "-P", str(process.pid)], text=True).split()
    assert len(children) == 2
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 0
    assert not any(Path("/proc", child).exists() for child in children)


def test_a_build_is_configured_again_after_a_new_package_or_option(tmp_path):
    """`run` configures before the tests' packages are there, and without `test`'s options."""
    (tmp_path / "configure.ac").write_text(
        "AC_INIT([x], [1])\nAC_ARG_ENABLE([werror])\nAC_ARG_VAR([CC])\nAC_SUBST([enable_werror])\n"
        "AC_SUBST([FOUND], [`cat ../status`])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n")
    (tmp_path / "Makefile.in").write_text("# @CC@,@FOUND@,@enable_werror@\nclean:\n\trm object\n")
    subprocess.run(["autoconf"], cwd=tmp_path, check=True)
    build = tmp_path / "build"
    build.mkdir()

    def configure(*options):
        subprocess.run(["bash", "-euc", '. "$0"; configure_as_needed "$@"',
                        SOURCE / "packaging/build-steps.sh", tmp_path, build, *options],
                       env={**os.environ, "DPKG_ADMINDIR": tmp_path}, check=True)
        return (build / "Makefile").read_text().splitlines()[0]

    (tmp_path / "status").write_text("gcc")
    assert configure("CC=ccache gcc") == "# ccache gcc,gcc,"
    (build / "object").touch()
    (tmp_path / "status").write_text("cmocka")
    assert configure() == "# ccache gcc,cmocka," and (build / "object").exists()
    assert configure("--enable-werror") == "# ccache gcc,cmocka,yes"
    assert not (build / "object").exists()
    configured = (build / "config.status").stat().st_mtime_ns
    configure("--enable-werror")
    assert (build / "config.status").stat().st_mtime_ns == configured


@pytest.mark.parametrize("arguments", [[], ["run", "--kep"], ["test", "--sanitize"]])
def test_wrong_usage_is_refused_before_anything_is_installed(arguments):
    result = subprocess.run([SOURCE / "packaging/quickstart", *arguments], capture_output=True,
                            text=True)
    assert result.returncode == 2 and "Usage:" in result.stderr and not result.stdout
