from collections.abc import Callable

def read(
    path: bytes,
    utc_offset: Callable[[str, int], int | None],
    *,
    zeus_rule: bool = False,
    totals_only: bool = False,
    column: str | None = None,
    channel: str | None = None,
    unit: str | None = None,
    period: float = 0.0,
    devices: int = 0,
    tz: str | None = None,
    dates: str | None = None,
    energy: str | None = None,
) -> object: ...
def integrate(log: object, start: float, end: float, /) -> str: ...
