import os
import re
from pathlib import Path

import pytest

from stand_ins import Sysfs
from virtual_clock import VirtualClock

SHARED = Path(__file__).resolve().parents[3] / "shared"
LAUNCHER_VARIABLES = re.compile(
    r"(WATTSPAN|SLURM|OMPI|PMIX?|TORCHELASTIC|MASTER)_.*|(LOCAL_|NODE_|GROUP_)?(RANK|WORLD_SIZE)"
)
WHOLLY_EXTENDED = re.compile(r"^pytestmark = \[?\s*pytest\.mark\.extended", re.MULTILINE)


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "extended: is slow, or needs more than requirements-test.txt and a C compiler"
    )


def pytest_ignore_collect(collection_path, config):
    """The core does not even import a file of extended tests, whose packages may be absent."""
    if "not extended" in config.option.markexpr and collection_path.suffix == ".py":
        return bool(WHOLLY_EXTENDED.search(collection_path.read_text())) or None
    return None


@pytest.fixture(autouse=True, scope="session")
def cache_apart_from_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def runs_dir(tmp_path, monkeypatch):
    """Gives each test a folder of runs of its own, no launcher and no sensors in sysfs."""
    for name in os.environ:
        if LAUNCHER_VARIABLES.fullmatch(name) and name != "WATTSPAN_PORTABLE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("WATTSPAN_DIR", str(tmp_path / "runs"))
    monkeypatch.setenv("WATTSPAN_SYSFS", str(tmp_path / "no-sysfs"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return tmp_path / "runs"


@pytest.fixture
def clock(tmp_path_factory):
    clock = VirtualClock(tmp_path_factory.mktemp("clock") / "time")
    yield clock
    clock.close()


@pytest.fixture
def sysfs(tmp_path, monkeypatch, clock):
    root = tmp_path / "s[y]s *"
    monkeypatch.setenv("WATTSPAN_SYSFS", str(root))
    return Sysfs(root, clock)


@pytest.fixture
def shared():
    """The folder of outside data, which is kept beside the project and not in it."""
    if not SHARED.is_dir():
        pytest.skip("the outside data is not in ../shared")
    return SHARED


def unskipped(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a test may skip only for want of real sensors or of the outside data."""
    report = yield
    lacks_data = "shared" in item.fixturenames and not SHARED.is_dir()
    return report if lacks_data or item.get_closest_marker("hardware") else unskipped(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """Nor may a whole file skip."""
    return unskipped((yield))
