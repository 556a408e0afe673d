import contextlib
import os

import pytest

from harness.collectd import Collectd
from harness.processes import Cgroup, running

# What perf has cached for the developer must not name the tests' captures.
os.environ["PERF_BUILDID_DIR"] = "/nonexistent"


@pytest.fixture
def cleanup():
    """Ends what a test started, last first."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def spawn(cleanup):
    return lambda command, **options: cleanup.enter_context(running(command, **options))


@pytest.fixture
def cgroup(cleanup):
    return cleanup.enter_context(Cgroup())


@pytest.fixture
def collectd(cleanup, tmp_path_factory):
    """Starts a Collectd, and after the test requires that it is alive and stops cleanly."""
    def start(plugin, **options):
        directory = tmp_path_factory.mktemp("collectd")
        return cleanup.enter_context(Collectd(directory, plugin, **options))
    return start
