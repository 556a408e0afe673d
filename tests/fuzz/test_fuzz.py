import re

import pytest

from harness import fuzzing

RUNS = 1000


@pytest.mark.parametrize("name", fuzzing.TARGETS)
def test_a_seeded_pass_finds_nothing(name, tmp_path):
    result = fuzzing.fuzz(name, tmp_path / "corpus", "-seed=1", f"-runs={RUNS}",
                          "-max_total_time=5")
    assert result.returncode == 0, result.stderr[-6000:]
    assert int(re.search(r"DONE\s+cov: (\d+)", result.stderr).group(1)) > 20
