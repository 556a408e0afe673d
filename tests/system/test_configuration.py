"""collectd and `cpustall check` judge a configuration alike, and explain their verdict."""
import os
import subprocess

import pytest

from harness.collectd import COLLECTD, STOCK_PLUGIN_DIR, TYPES_DB
from harness.command import cpustall
from harness.paths import PLUGIN_DIR, sanitizer_runtime

pytestmark = pytest.mark.sanitized

# What is accepted then runs for one read, so it measures nothing.
IDLE = "".join(f"<{block}>\nEnable false\n</{block}>\n"
               for block in ("Counters", "MemLoads", "Probe", "Stacks"))
BAD_TOP = '<Plugin cpustall>\n<Stacks>\nTop "ten"\n</Stacks>\n</Plugin>\n'


def ours(text):
    return f"<Plugin cpustall>\n{text}\n</Plugin>\n"


def judge(directory, text):
    """What collectd and the command each made of a file that ends in `text`."""
    (directory / "rest.conf").write_bytes(text.encode())
    config = directory / "collectd.conf"
    config.write_text(f"""
        BaseDir "{directory}"
        FQDNLookup false
        TypesDB "{TYPES_DB}"
        PluginDir "{PLUGIN_DIR}"
        LoadPlugin cpustall
        PluginDir "{STOCK_PLUGIN_DIR}"
        <Plugin cpustall>
        Target "pid" {os.getpid()}
        ProfileDir ""
        {IDLE}
        </Plugin>
        Include "{directory}/rest.conf"
        \n""")
    daemon = subprocess.run([COLLECTD, "-T", "-C", config], capture_output=True, text=True,
                            errors="replace", timeout=60, cwd=directory,
                            env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0",
                                 "LD_PRELOAD": ":".join(sanitizer_runtime())})
    return daemon, cpustall("check", config, status=None, cwd=directory)


@pytest.mark.parametrize("text, line, message", [
    ('<Stacks>\nTop "ten"\n</Stacks>', 3,
     'Top "ten" in <Stacks>: expected a whole number from 0 to 1000'),
    ("MaxCpuPercent -0.5", 2,
     "MaxCpuPercent -0.5 in <Plugin cpustall>: expected a number from 0.001 to 1000"),
    ("Cpus 0-3", 2, "Cpus 0 -3 in <Plugin cpustall>: expected one quoted list of CPUs"),
    ("<probe>\nEnabled yes\n</probe>", 3,
     "Enabled true in <Probe>: unknown key; expected one of Enable"),
    ('HardwareEvents "L2_RQSTS.MISS"', 2,
     'HardwareEvents "L2_RQSTS.MISS" in <Plugin cpustall>: unknown key; that is intel_pmu\'s key'),
    ('<Counters>\nMetric "m" "(1"\n</Counters>', 3, 'Metric "m" "(1" in <Counters>: '),
    ('Include "more.conf"', 2, 'Include "more.conf" in <Plugin cpustall>: unknown key; collectd'),
])
def test_a_mistake_is_fatal_and_gives_key_value_and_what_is_accepted(tmp_path, text, line, message):
    daemon, check = judge(tmp_path, ours(text))
    assert (daemon.returncode, check.returncode) == (1, 1)
    assert f"cpustall plugin: {message}" in daemon.stderr
    assert f"rest.conf:{line}: {message}" in check.stderr


SYNTAX = {
    "CRLF": (True, ours('maxseries " 50 " # why\r\nREPORTBYCPU On\r').replace(">\n", ">\r\n")),
    "byte order mark": (True, "\ufeff" + ours("MaxSeries 5")),
    "continued line": (True, ours('Target \\\n "pid" \\\r\n 4194304')),
    "continued string": (True, ours('MaxSeries "1\\\n    0"')),
    "continued string with CRLF": (False, ours('MaxSeries "1\\\r\n    0"')),
    "escapes": (True, ours('MaxSeries "\\1\\0"\nCgroup "a\\"#b"')),
    "hexadecimal and exponent": (True, ours("MaxSeries 0x10\nMaxCgroups 1.0e+1")),
    "exponent without its sign": (False, ours("MaxSeries 1.0e1")),
    "equals sign and semicolon": (True, ours("MaxSeries = 5;")),
    "unclosed quote": (True, ours('MaxSeries "5')),
    "empty unknown block": (True, ours("<Unknown>\n<Inner>\n</Inner>\n</Unknown>")),
    "empty blocks": (True, '<plugin "CPUstall">\n</plugin>\n' + ours("<Tasks>\n\n</Tasks>")),
    "spaces in tags": (True, "< Plugin  cpustall >\nMaxSeries 5\n< / Plugin >\n"),
    "bare addresses": (True, "<Plugin other>\nA 10.0.0.1:80\nB ::\nC [::1]:25826\n</Plugin>\n"),
    "empty file": (True, ""),
    "no last line break": (False, ours("MaxSeries 5").rstrip()),
    "no value": (False, "<Plugin other>\nKey\n</Plugin>\n"),
    "bare path": (False, ours("ProfileDir /var/lib")),
    "boolean as key": (False, "<Plugin other>\non 1\n</Plugin>\n"),
    "closing tag in other case": (False, "<Plugin cpustall>\nMaxSeries 5\n</plugin>\n"),
    "unclosed block": (False, "<Plugin cpustall>\nMaxSeries 5\n"),
    "block on one line": (False, "<Plugin cpustall> MaxSeries 5 </Plugin>\n"),
    "include of nothing": (True, 'Include "missing.conf"\nInclude "none/*.conf"\n'),
    "include of a pattern": (False, 'Include "conf.d/*.bak"\n'),
    "include with a filter": (True, '<Include "conf.d">\nFilter "*.conf"\n</Include>\n'),
    "include of a directory": (False, 'Include "conf.d"\n'),
    "include of a file that its filter refuses": (
        False, '<Include "conf.d/*">\nFilter "*.conf"\n</Include>\n'),
    "include of itself": (False, 'Include "rest.conf"\n'),
    "include of a command": (False, 'Include "$(echo a)"\n'),
}


@pytest.mark.parametrize("case", SYNTAX)
def test_the_command_accepts_what_collectd_accepts(tmp_path, case):
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d/good.conf").write_text(ours("MaxSeries 5"))
    (tmp_path / "conf.d/old.bak").write_text(BAD_TOP)
    (tmp_path / "conf.d/.hidden.conf").write_text(BAD_TOP)
    accepted, text = SYNTAX[case]
    daemon, check = judge(tmp_path, text)
    assert daemon.returncode == (0 if accepted else 1), daemon.stderr
    assert check.returncode == daemon.returncode, check.stderr


def test_the_command_warns_of_what_collectd_passes_over(tmp_path):
    config = tmp_path / "collectd.conf"
    config.write_text(ours("<Tasks>\n</Tasks>\n<Counters>\nEvent L2_RQSTS.MISS\n</Counters>")
                      + 'LoadPlugin cpustall\nInclude "missing.conf"\n')
    warnings = cpustall("check", config, cwd=tmp_path).stderr
    assert ":1: collectd ignores this block unless LoadPlugin cpustall comes before" in warnings
    assert ":2: collectd discards an empty <Tasks>" in warnings
    assert ":5: collectd skips punctuation outside quotes" in warnings
    assert ":9: cannot include missing.conf" in warnings


def test_a_file_in_utf16_is_named_as_such(tmp_path):
    (tmp_path / "collectd.conf").write_text("LoadPlugin cpustall\n", encoding="utf-16")
    assert "UTF-16" in cpustall("check", tmp_path / "collectd.conf", status=1).stderr
