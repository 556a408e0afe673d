"""The Debian packages and the RPM spec. packaging/check-clean-root installs and runs the former."""
import os
import re
import subprocess

import pytest

from harness.paths import SOURCE
from harness.shipped import CONF

VERSION = re.search(r"AC_INIT\(\[cpustall\], \[(.*?)\]", (SOURCE / "configure.ac").read_text())[1]
SPEC = SOURCE / "packaging/rpm/cpustall.spec"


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
    for path in ["usr/lib/collectd/cpustall.so", "usr/bin/cpustall",
                 "usr/share/man/man1/cpustall.1.gz", "usr/share/man/man5/collectd-cpustall.5.gz",
                 "usr/share/doc/cpustall/alerts.md"]:
        assert (root / path).is_file(), path
    drop_in = (root / "lib/systemd/system/collectd.service.d/cpustall.conf").read_text()
    assert {"LimitNOFILE", "LimitMEMLOCK"} <= set(re.findall(r"^(\w+)=", drop_in, re.M))
    for file in CONF.rglob("*"):
        name = file.relative_to(CONF)
        if file.is_file() and not {"source", "models", "Makefile.inc"} & set(name.parts):
            assert (root / "usr/share/cpustall" / name).read_bytes() == file.read_bytes()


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
