"""Runs each cmocka program as one test, so that a single command counts everything."""
import subprocess

import pytest

from harness.paths import BUILD, SOURCE

PROGRAMS = sorted(source.stem for source in (SOURCE / "tests/unit").glob("test_*.c"))


@pytest.mark.sanitized
@pytest.mark.parametrize("name", PROGRAMS)
def test_unit_program(name):
    result = subprocess.run([BUILD / "tests/unit" / name], capture_output=True, text=True,
                            errors="replace", timeout=120, cwd=BUILD)
    assert result.returncode == 0, result.stdout + result.stderr
