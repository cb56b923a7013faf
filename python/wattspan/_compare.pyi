from os import PathLike

def diff(base: str | PathLike[str], new: str | PathLike[str], /) -> str:
    """What `wattspan diff --json` prints for two runs' folders."""

def outcomes(
    name: str | PathLike[str], /
) -> list[tuple[str, str, str, str | None, float, float, float, int, float]]:
    """For a run, or each run in a folder, the fields of `wattspan._trials._Outcome`."""

def tradeoff(
    trials: list[tuple[int, float, float, bool, float, int]],
    eta: float,
    max_power: float,
    baseline: tuple[int, float] | None,
    /,
) -> tuple[str, str]:
    """The JSON, and the text for standard output.

    A trial is (bs, pl, energy, reached, time, GPUs). NaN stands for unknown.
    """
