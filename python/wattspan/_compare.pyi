from os import PathLike
from pathlib import Path

def diff(base: str | PathLike[str], new: str | PathLike[str], per: str | None = None, /) -> str:
    """What `wattspan diff --json` prints for two runs' folders, with `per` as `--per`."""

def gather(name: str | PathLike[str], /) -> tuple[list[str], list[str]]:
    """The folders of a run, or of each run in a folder; and notices about the choice."""

def matching(folders: list[str] | list[Path], where: list[str], /) -> list[int]:
    """The indexes of the readable runs that match all these filters of `wattspan ls --where`."""

def total(folders: list[str] | list[Path], carbon: float, price: float, pue: float, /) -> str:
    """What `wattspan total --json` prints. NaN stands for an option that is not given."""

def tradeoff(
    folders: list[str],
    rows: list[tuple[int, float, float, bool, float, bytes, bytes]],
    by: list[str],
    baseline: list[str],
    eta: float,
    max_power: float,
    /,
) -> tuple[str, str, list[str], list[str], list[tuple[str, str]], list[str]]:
    """The fields of `wattspan._trials.Weighed`. With no result, the text is the reason.

    A row is (bs, pl, energy, reached, time, its place, its config as JSON). NaN is unknown.
    """
