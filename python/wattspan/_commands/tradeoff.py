"""`wattspan tradeoff`. Its help text is in src/cli/command_tradeoff.c."""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
from collections.abc import Iterable, Sequence
from typing import NoReturn

from wattspan._commands import CommandError, printable
from wattspan._trials import Inputs, weigh


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message}; see 'wattspan tradeoff --help'")


def _finite(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"takes a number, not '{text}'")


def _baseline(text: str | None, by: list[str]) -> list[str]:
    """A value for each key. An empty one is unknown."""
    if text is None:
        return []
    values = [part.strip() for part in text.split(",")]
    if by:
        return values
    if not values[0].isdecimal() or len(values) > 2:
        raise CommandError(f"--baseline takes BS,PL such as 256,250, not '{text}'")
    limit = "".join(values[1:])
    return [values[0], "" if limit.lower() in ("none", "null") else limit]


def tradeoff_json(
    inputs: Iterable[str | os.PathLike[str]],
    eta: float = 0.5,
    max_power: float | None = None,
    by: Sequence[str] = (),
) -> str:
    """What the command prints with --json, with the keys and what was left out set apart."""
    found = weigh(Inputs(inputs), eta, max_power, by)
    more = {
        "by": found.by or ["batch_size", "power_limit"],
        "differing": found.differing,
        "left_out": [{"input": place, "reason": reason} for place, reason in found.left_out],
        "warnings": found.warnings,
    }
    return json.dumps(json.loads(found.json) | more)


def main(arguments: list[str]) -> int:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("inputs", nargs="+", metavar="INPUT")
    parser.add_argument("--by", action="append", default=[])
    parser.add_argument("--eta", type=_finite, default=0.5)
    parser.add_argument("--max-power", type=_finite)
    parser.add_argument("--baseline")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_intermixed_args(arguments)

    by = [key.strip() for keys in options.by for key in keys.split(",") if key.strip()]
    baseline = _baseline(options.baseline, by)
    found = weigh(Inputs(options.inputs), options.eta, options.max_power, by, baseline)
    warnings = found.warnings + [f"left out {place}: {reason}" for place, reason in found.left_out]
    result = json.loads(found.json)
    if options.json and result["best"] is None:
        warnings.append("no power limit is known, so `best` needs --max-power W")
    for warning in warnings:
        print(f"wattspan: warning: {printable(warning)}", file=sys.stderr)
    output = json.dumps(result | {"warnings": warnings}) + "\n" if options.json else found.text
    sys.stdout.buffer.write(output.encode())
    return 0
