"""Print each speed and memory figure beside its target: `main.py [ROW_MODULE...]`."""

from __future__ import annotations

import importlib
import os
import sys
import tempfile
from pathlib import Path

from harness import Row


def describe(row: Row) -> str:
    bounds = (("≤", row.at_most), ("≥", row.at_least))
    target = " ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
    verdict = ("met" if row.met else "MISSED") if target else ""
    return f"{row.work:<58}{row.value:>9.3g} {row.unit:<14}{target:<9}{verdict:<8}{row.detail}"


def main() -> int:
    every = sorted(path.stem for path in Path(__file__).with_name("rows").glob("*.py"))
    missed = 0
    os.environ["WATTSPAN_CACHE"] = "off"  # a row that measures the cache gives it a folder
    for name in sys.argv[1:] or every:
        module = importlib.import_module(f"rows.{name}")
        print(f"\n{name}: {(module.__doc__ or '').splitlines()[0]}")
        with tempfile.TemporaryDirectory(prefix="wattspan-bench-") as scratch:
            for row in module.measure(Path(scratch)):
                print(" ", describe(row).rstrip(), flush=True)
                missed += not row.met
    print(f"\nTargets missed: {missed}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
