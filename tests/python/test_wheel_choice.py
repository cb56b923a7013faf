"""Which systems get the C core from pip, and which the pure-Python fallback."""

import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from scikit_build_core.settings.skbuild_read_settings import SettingsReader

import wattspan
from programs import ROOT, python

LINUX = {"system": "linux", "machine": "x86_64", "python": "cpython", "flags": "", "forced": ""}


@pytest.mark.parametrize(
    ("change", "builds_core"),
    [
        ({}, True),
        ({"machine": "aarch64"}, True),
        ({"flags": "d"}, True),
        ({"forced": "0"}, True),
        ({"forced": "1"}, False),
        ({"system": "darwin"}, False),
        ({"system": "win32", "flags": "d"}, False),
        ({"system": "freebsd14"}, False),
        ({"machine": "armv7l"}, False),
        ({"machine": "aarch64_be"}, False),
        ({"python": "pypy"}, False),
        ({"flags": "t"}, False),
    ],
    ids=str,
)
@pytest.mark.parametrize("after_failure", [False, True])
def test_only_the_system_or_the_user_chooses_the_fallback(change, builds_core, after_failure):
    system = LINUX | change
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sysconfig.get_config_vars(), "ABIFLAGS", system["flags"])
        patch.setenv("WATTSPAN_PURE_PYTHON", system["forced"])
        patch.setattr(platform, "machine", lambda: system["machine"])
        patch.setattr(sys.implementation, "name", system["python"])
        patch.setattr(sys, "platform", system["system"])
        reader = SettingsReader.from_file(
            ROOT / "pyproject.toml", state="wheel", retry=after_failure
        )
    assert reader.settings.wheel.cmake == builds_core
    assert ("wattspan/_record" in reader.settings.wheel.packages) != builds_core


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("torn")])
def test_a_core_that_does_not_load_is_an_error(tmp_path, damage):
    shutil.copytree(Path(wattspan.__file__).parent, tmp_path / "wattspan")
    damage(tmp_path / "wattspan" / "_record.abi3.so")
    done = python("import wattspan", status=1, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert "_record" in done.stderr.splitlines()[-1]
