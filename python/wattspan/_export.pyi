from collections.abc import Callable
from os import PathLike

# A rank of -1 is all. `consume` gets at most `batch_size` at once, and may get none.

def spans(
    folder: str | PathLike[str],
    rank: int,
    batch_size: int,
    consume: Callable[[str, bytearray, list[str], list[str | None], list[str]], object],
    name: str | None,
    start: float,
    end: float,
    /,
) -> None:
    """Calls `consume(run_id, packed_rows, names, metadata, units)`, at least once."""

def scalars(
    folder: str | PathLike[str],
    rank: int,
    batch_size: int,
    consume: Callable[[int, list[tuple[str, int, float, float]]], object],
    /,
) -> None:
    """Calls `consume(rank, points)`, where a point is `(key, step, unix_time, value)`."""
