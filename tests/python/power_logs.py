"""Small power logs for the tests, and what `wattspan energy` makes of them."""

from programs import ROOT, cli, cli_json

SAMPLES = ROOT / "tests" / "fuzz" / "seeds" / "powerlog"
EPOCH = 1767261600  # 2026-01-01 10:00:00 UTC


def table(header, rows):
    lines = [row if isinstance(row, str) else ",".join(map(str, row)) for row in rows]
    return "".join(f"{line}\n" for line in ([header] if header else []) + lines)


def timed(header, rows, step=1):
    """A table whose rows get a first column of Unix times."""
    return table(f"time,{header}", [(EPOCH + i * step, row) for i, row in enumerate(rows)])


def energy_of(text, *arguments, **options):
    return cli_json("energy", "-", *arguments, input=text, **options)


def refusal_of(text, *arguments):
    return cli("energy", "-", *arguments, input=text, status=2).stderr


def counted(result):
    return [channel["name"] for channel in result["channels"] if channel["counted"]]


def warned(result):
    return "\n".join(result["warnings"])
