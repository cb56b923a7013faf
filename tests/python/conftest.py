import os
import re
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
LAUNCHER_VARIABLES = re.compile(
    r"(WATTSPAN|SLURM|OMPI|PMIX?|TORCHELASTIC|MASTER)_.*|(LOCAL_|NODE_|GROUP_)?(RANK|WORLD_SIZE)"
)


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
def shared():
    """The folder of outside data, which is kept beside the project and not in it."""
    if not SHARED.is_dir():
        pytest.skip("the outside data is not in ../shared")
    return SHARED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a test may skip only for want of real sensors or of the outside data."""
    report = yield
    may_skip = item.get_closest_marker("hardware") or not SHARED.is_dir()
    if report.skipped and os.environ.get("CI") and not may_skip:
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report
