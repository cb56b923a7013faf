"""wattspan as it arrives on another machine."""

import os
import sys

import pytest

from programs import ROOT, checked, strict_json

pytestmark = pytest.mark.extended

USE = """
import wattspan, wattspan.analyze, wattspan.integrations, wattspan.nested
with wattspan.init("installed") as run, run.timer("t"):
    pass
"""
CONSUMER = """
cmake_minimum_required(VERSION 3.18)
project(consumer C CXX)
find_package(wattspan REQUIRED)
add_executable(shared main.cpp)
target_link_libraries(shared wattspan::wattspan)
add_executable(static main.cpp)
target_link_libraries(static wattspan::static)
"""
MAIN = """
#include <wattspan.h>
int main() {
    wattspan_run *run = wattspan_open("c++", nullptr, nullptr);
    WATTSPAN_SCOPE(wattspan_get_timer(run, "main", 0));
    return !run;
}
"""
# What is checked here is the packaging, so the builds are the quickest that there are.
QUICK = {"CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count()), "SKBUILD_CMAKE_BUILD_TYPE": "Debug"}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The project's files as they are now, in a repository of their own."""
    folder = tmp_path_factory.mktemp("clone")
    git = ["git", "--git-dir", folder / ".git", "-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    checked(["git", "init", folder])
    checked([*git, "--work-tree", ROOT, "add", "--all"], cwd=ROOT)
    checked([*git, "commit", "-m", "All"], cwd=folder)
    checked([*git, "checkout", "."], cwd=folder)
    return folder


def from_archive(clone, folder):
    checked([sys.executable, "-m", "build", "-o", folder, clone], env={**os.environ, **QUICK})
    (wheel,) = folder.glob("*-cp310-abi3-*.whl")
    return wheel


@pytest.mark.parametrize("source", [from_archive, lambda clone, _: f"git+file://{clone}"])
def test_pip_install(source, clone, tmp_path):
    checked([sys.executable, "-m", "venv", tmp_path / "venv"])
    programs = tmp_path / "venv" / "bin"
    install = [programs / "pip", "install", source(clone, tmp_path / "dist")]
    checked(install, env={**os.environ, **QUICK})
    checked([programs / "python", "-c", USE], cwd=tmp_path)
    report = strict_json(checked([programs / "wattspan", "report", "--json"]).stdout)
    assert report["timers"][0]["name"] == "t"
    assert "[view]" in checked([programs / "wattspan", "view"], status=2).stderr
    export = [programs / "wattspan", "export", "--format", "parquet", "-o", tmp_path / "out"]
    assert "[export]" in checked(export, status=2).stderr


@pytest.fixture(scope="module")
def prefix(clone, tmp_path_factory):
    build, folder = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("prefix")
    options = ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_INSTALL_LIBDIR=lib", "-DWATTSPAN_ZLIB=OFF"]
    checked(["cmake", "-S", clone, "-B", build, "-DWATTSPAN_WERROR=ON", *options])
    checked(["cmake", "--build", build], env={**os.environ, **QUICK})
    checked(["cmake", "--install", build, "--prefix", folder])
    return folder


def test_the_c_example_builds_by_pkg_config(prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_PATH", str(prefix / "lib" / "pkgconfig"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(prefix / "lib"))
    flags = checked(["pkg-config", "--cflags", "--libs", "wattspan"]).stdout.split()
    checked(["cc", "-O1", ROOT / "examples" / "solver.c", *flags, "-o", tmp_path / "solver"])
    checked([tmp_path / "solver"])
    report = strict_json(checked([prefix / "bin" / "wattspan", "report", "--json"]).stdout)
    calls = {row["name"]: row["calls"] for row in report["timers"]}
    assert calls == {"round": 10, "sweep": 2000, "copy": 2000}
    assert report["energy_source"] == "estimated"


def test_cpp_builds_by_find_package_and_finishes_at_exit(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER)
    (tmp_path / "main.cpp").write_text(MAIN)
    checked(["cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}"])
    checked(["cmake", "--build", tmp_path / "build"])
    for program in ("shared", "static"):
        checked([tmp_path / "build" / program])
        report = strict_json(checked([prefix / "bin" / "wattspan", "report", "--json"]).stdout)
        assert (report["status"], report["timers"][0]["calls"]) == ("finished", 1)


@pytest.mark.parametrize("library", ["libwattspan.so", "libwattspan.a"])
def test_only_public_names_are_exported(prefix, library):
    listing = checked(["nm", "-g", "--defined-only", "-j", prefix / "lib" / library]).stdout
    names = {name for name in listing.split() if not name.endswith(":")}
    assert "wattspan_open" in names
    assert {name for name in names if not name.startswith("wattspan_")} == set()
