"""`wattspan tradeoff`. Its help text is in src/cli/command_tradeoff.c."""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
from collections.abc import Iterable
from typing import NoReturn

from wattspan._commands import CommandError
from wattspan._trials import read_trials, weigh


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


def _setting(text: str) -> tuple[int, float | None]:
    batch_size, _, limit = (part.strip() for part in text.partition(","))
    if not batch_size.isdecimal() or len(batch_size) > 15:
        raise argparse.ArgumentTypeError(f"takes BS,PL such as 256,250, not '{text}'")
    return int(batch_size), None if limit.lower() in ("", "none", "null") else _finite(limit)


def _with_warnings(result: str, warnings: list[str]) -> str:
    return json.dumps({**json.loads(result), "warnings": warnings})


def tradeoff_json(
    inputs: Iterable[str | os.PathLike[str]], eta: float = 0.5, max_power: float | None = None
) -> str:
    """What the command prints with --json, but `best` is null where it asks for --max-power."""
    trials, warnings = read_trials(inputs)
    return _with_warnings(weigh(trials, eta, max_power, None)[0], warnings)


def main(arguments: list[str]) -> int:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("inputs", nargs="+", metavar="INPUT")
    parser.add_argument("--eta", type=_finite, default=0.5)
    parser.add_argument("--max-power", type=_finite)
    parser.add_argument("--baseline", type=_setting)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_intermixed_args(arguments)

    trials, warnings = read_trials(options.inputs)
    result, text = weigh(trials, options.eta, options.max_power, options.baseline)
    if json.loads(result)["best"] is None:
        raise CommandError(
            "the inputs have no power limit, so give --max-power W: "
            "a GPU's highest limit times the number of GPUs"
        )
    for warning in warnings:
        print(f"wattspan: warning: {warning}", file=sys.stderr)
    output = _with_warnings(result, warnings) + "\n" if options.json else text
    sys.stdout.buffer.write(output.encode())
    return 0
