"""`cpustall-setup` and the rule for RRD files. tests/guest/test_systemd.py has them installed."""
import os
import shutil
import subprocess
import time

import pytest

from harness.collectd import COLLECTD, STOCK_PLUGIN_DIR
from harness.paths import BUILD, SOURCE
from harness.shipped import CONF, shipped

OWN = 'FQDNLookup false\nLoadPlugin logfile\n'
DAY = 86400


@pytest.fixture
def share(tmp_path):
    """What an installation has in share/cpustall, as far as the script and the sample need it."""
    directory = tmp_path / "share"
    shutil.copytree(CONF / "collectd", directory / "collectd")
    (directory / "collectd.conf").write_text(shipped("collectd.conf", {
        "/usr/share/cpustall": directory, "/etc/collectd": tmp_path / "etc"}))
    return directory


@pytest.fixture
def config(tmp_path):
    (tmp_path / "etc/collectd.conf.d").mkdir(parents=True)
    return tmp_path / "etc/collectd.conf"


@pytest.fixture
def setup(tmp_path, share, config):
    script = tmp_path / "cpustall-setup"
    script.write_text((SOURCE / "packaging/cpustall-setup.in").read_text()
                      .replace("@pkgdatadir@", str(share)).replace("@bindir@", str(BUILD)))

    def run(*arguments, status=0, wrapper=()):
        result = subprocess.run([*wrapper, "bash", script, *arguments, config], text=True,
                                capture_output=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result
    return run


def starts_without_the_plugin(config):
    plugins = config.parent.with_name("plugins")
    plugins.mkdir(exist_ok=True)
    for name in "logfile", "syslog":
        shutil.copy(f"{STOCK_PLUGIN_DIR}/{name}.so", plugins)
    outer = plugins / "outer.conf"
    outer.write_text(f'BaseDir "{plugins}"\nPluginDir "{plugins}"\nInclude "{config}"\n')
    return subprocess.run([COLLECTD, "-T", "-C", outer], capture_output=True).returncode == 0


def test_the_sample_is_installed_once_and_outlives_the_package(setup, share, config):
    assert "Installed the sample" in setup().stdout
    assert "Installed" not in setup().stdout
    assert not setup("--remove").stdout
    assert config.read_text() == (share / "collectd.conf").read_text()
    assert not starts_without_the_plugin(config)
    shutil.rmtree(share)
    assert starts_without_the_plugin(config)


@pytest.mark.parametrize("packaged", [True, False])
def test_a_file_that_lacks_the_plugin_gains_one_line(setup, config, packaged):
    config.write_text(OWN.rstrip())
    snippet = config.with_name("collectd.conf.d") / "cpustall.conf"
    if packaged:
        snippet.symlink_to(CONF / "collectd/cpustall.conf")
    setup()
    setup()
    assert config.read_text() == OWN + (f'Include "{snippet}"\n' if packaged else
                                        "LoadPlugin cpustall\n")


def test_a_file_with_a_mistake_is_left_alone(setup, config):
    config.write_text(OWN + "<Plugin logfile>\n")
    assert f"{config}:" in setup(status=1).stderr
    assert config.read_text() == OWN + "<Plugin logfile>\n"


@pytest.mark.parametrize("lines", [
    "LoadPlugin cpustall\n", '  loadplugin "cpustall" # ours\n',
    "<LoadPlugin cpustall>\n  Interval 30\n</LoadPlugin>\n",
    'AutoLoadPlugin true\n<Plugin "cpustall">\n<Stacks>\nTop 5\n</Stacks>\n</Plugin>\n'])
def test_removal_leaves_a_collectd_that_starts_and_can_be_undone(setup, config, tmp_path, lines):
    elsewhere = tmp_path / "a file elsewhere"
    text = f'{lines}# LoadPlugin cpustall\n<Plugin logfile>\nLogLevel info\n</Plugin>\n'
    elsewhere.write_text(text)
    link = config.with_name("collectd.conf.d") / "mine.conf"
    link.symlink_to(elsewhere)
    config.write_text(f'{OWN}Include "{link.parent}/*.conf"\n')
    assert not starts_without_the_plugin(config)
    assert setup("--remove").stdout == f"Commented out cpustall's lines in {link}\n"
    assert starts_without_the_plugin(config)
    assert elsewhere.read_text().endswith(text.removeprefix(lines))
    setup("--restore")
    assert link.is_symlink() and elsewhere.read_text() == text


def test_a_host_with_only_loopback_is_told_that_nothing_will_be_served(setup, config):
    if os.geteuid() != 0:
        pytest.skip("needs root, for a network namespace")

    def with_network(commands):
        return ["unshare", "--net", "sh", "-ec", f'{commands}; exec "$@"', "sh"]
    up = "busybox ip link set lo up"
    assert "cannot listen" in setup(wrapper=with_network(up)).stderr
    config.unlink()
    remedy = "busybox ip address add 127.0.0.2/8 dev lo"
    assert not setup(wrapper=with_network(f"{up}; {remedy}")).stderr


def test_only_rrd_files_of_departed_functions_and_stacks_are_deleted(tmp_path):
    host = tmp_path / "var/lib/collectd/rrd/db7"
    departed = {f"cpustall_{family}-cpu-all/percent-sh-main-0badf00d.rrd": 8
                for family in ("function_self", "function_total", "stack")}
    kept = {"cpustall_function_self-cpu-all/percent-other.rrd": 6, "load/load.rrd": 400,
            "cpustall_topdown-all/percent-retiring.rrd": 400}
    for name, days in (departed | kept).items():
        (host / name).parent.mkdir(parents=True, exist_ok=True)
        (host / name).touch()
        os.utime(host / name, (time.time(), time.time() - days * DAY))
    subprocess.run(["systemd-tmpfiles", "--clean", f"--root={tmp_path}",
                    SOURCE / "packaging/systemd/tmpfiles.conf"], check=True)
    assert {str(file.relative_to(host)) for file in host.rglob("*.rrd")} == set(kept)
