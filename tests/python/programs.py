"""Running the installed command, and scripts, as a user would."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WATTSPAN = Path(sys.executable).with_name("wattspan")


def checked(command, status=0, **options):
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, **options
    )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def cli(*arguments, **options):
    return checked([WATTSPAN, *arguments], **options)


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def strict_json(text):
    return json.loads(text, parse_constant=_refuse_constant)


def cli_json(*arguments, **options):
    return strict_json(cli(*arguments, "--json", **options).stdout)


def python(source, *arguments, **options):
    return checked([sys.executable, "-c", textwrap.dedent(source), *arguments], **options)
