"""The Debian packages and the RPM spec. packaging/check-clean-root installs and runs the former."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.paths import SOURCE
from harness.shipped import CONF, commands_in

VERSION = re.search(r"AC_INIT\(\[cpustall\], \[(.*?)\]", (SOURCE / "configure.ac").read_text())[1]
SPEC = SOURCE / "packaging/rpm/cpustall.spec"
BUILD_INPUTS = {"source", "models", "topdown-tree.json", "Makefile.inc"}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """Each package, unpacked. build-deb fails unless lintian is content."""
    output = tmp_path_factory.mktemp("deb")
    # Nothing here runs the code, and optimising it would take most of the time.
    subprocess.run([SOURCE / "packaging/build-deb", output], check=True,
                   env={**os.environ, "DEB_BUILD_OPTIONS": "noopt noautodbgsym"})
    for name in "cpustall", "cpustall-itt":
        file, = output.glob(f"{name}_{VERSION}_*.deb")
        subprocess.run(["dpkg-deb", "--raw-extract", file, output / name], check=True)
    return output


def test_the_package_has_every_part(packages):
    root = packages / "cpustall"
    for path in ["usr/lib/collectd/cpustall.so", "usr/bin/cpustall", "usr/bin/cpustall-setup",
                 "usr/libexec/cpustall/cpustall-symbolizer", "usr/lib/tmpfiles.d/cpustall.conf",
                 "usr/share/man/man1/cpustall.1.gz", "usr/share/man/man5/collectd-cpustall.5.gz",
                 "usr/share/doc/cpustall/alerts.md"]:
        assert (root / path).is_file(), path
    drop_in = (root / "lib/systemd/system/collectd.service.d/cpustall.conf").read_text()
    assert {"LimitNOFILE", "LimitMEMLOCK"} <= set(re.findall(r"^(\w+)=", drop_in, re.M))
    for file in CONF.rglob("*"):
        name = file.relative_to(CONF)
        if file.is_file() and not BUILD_INPUTS & set(name.parts):
            assert (root / "usr/share/cpustall" / name).read_bytes() == file.read_bytes()


def test_the_push_service_ships_turned_off(packages):
    root = packages / "cpustall"
    assert (root / "lib/systemd/system/cpustall-push.service").is_file()
    assert "u cpustall-push " in (root / "usr/lib/sysusers.d/cpustall.conf").read_text()
    scripts = "".join(path.read_text() for path in (root / "DEBIAN").glob("p*"))
    # debhelper enables a unit again only where it was installed before, and left enabled.
    assert "debian-installed 'cpustall-push.service'" in scripts
    assert set(re.findall(r"deb-systemd-invoke (\S+) '?cpustall-push", scripts)) == {
        "try-restart", "stop"}
    assert "%{_unitdir}/cpustall-push.service" in SPEC.read_text().split("%files")[1]
    assert not re.search(r"%systemd_post|systemctl (enable|preset|start)", SPEC.read_text())


def test_the_rpm_lists_every_program_and_library_of_the_debian_packages(packages):
    listed = subprocess.check_output(
        ["rpmspec", "--parse", "-D", "_libdir /usr/lib", "-D", "_libexecdir /usr/libexec", SPEC],
        text=True).split("%files", 1)[1].split()
    for name in "cpustall", "cpustall-itt":
        for folder in "bin", "lib/collectd", "lib/cpustall", "libexec":
            for file in filter(Path.is_file, (packages / name / "usr" / folder).rglob("*")):
                path = "/" / file.relative_to(packages / name)
                assert str(path) in listed or str(path.parent) in listed, path


def test_both_packages_ask_for_every_library_that_configure_does():
    modules = re.findall(r"^NEED_MODULE\(.*\[(\S+)\], \[(\S+)\]\)$",
                         (SOURCE / "configure.ac").read_text(), re.M)
    assert len(modules) > 5
    for debian, rpm in modules:
        assert debian in (SOURCE / "packaging/packages.txt").read_text().split()
        assert f" {debian},\n" in (SOURCE / "packaging/debian/control").read_text()
        assert f"BuildRequires:  {rpm}\n" in SPEC.read_text()


def test_apt_accepts_the_readmes_line(packages, tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/deb").symlink_to(packages)
    line, = (line for line in commands_in("README.md") if "apt install" in line)
    assert line in commands_in("docs/install.md", "Debian 12")
    subprocess.run(line.removeprefix("sudo ") + " --simulate", shell=True, cwd=tmp_path, check=True)


def test_removal_takes_the_snippet_out_of_collectds_sight(packages):
    root = packages / "cpustall"
    assert (root / "DEBIAN/conffiles").read_text() == "/etc/collectd/cpustall.conf\n"
    link = root / "etc/collectd/collectd.conf.d/cpustall.conf"
    assert link.is_symlink() and "\nLoadPlugin cpustall\n" in link.read_text()


def test_the_collector_has_a_fixed_path_and_needs_only_libc(packages):
    root = packages / "cpustall-itt"
    assert (root / "usr/lib/cpustall/libcpustall-itt.so").is_file()
    depends = re.search(r"^Depends: (.*)$", (root / "DEBIAN/control").read_text(), re.M)[1]
    assert [each.split()[0] for each in depends.split(",")] == ["libc6"]


def test_rpmlint_accepts_the_spec():
    report = subprocess.run(["rpmlint", SPEC], capture_output=True, text=True, check=True).stdout
    # BuildRoot is obsolete, and the source archive has no address.
    assert set(re.findall(r": [EW]: (\S+)", report)) <= {"no-buildroot-tag", "invalid-url"}
    assert "1 specfiles checked" in report
    assert re.search(r"^Version: +(.*)$", SPEC.read_text(), re.M)[1] == VERSION
