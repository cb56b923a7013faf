"""Integrating 10 million rows of Zeus's log and of nvidia-smi's, against dataframe engines."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from harness import WATTSPAN, Row, median_ratio, paired, run, wait_for_quiet

ROWS = 10_000_000
GPUS = 4
ROUNDS = 5
START = np.datetime64("2026-03-14T20:00:00", "ns")
NVIDIA_TIME = "%Y/%m/%d %H:%M:%S%.3f"

Peer = Callable[[Path], float]


def write_zeus(path: Path, rows: int) -> None:
    chance = np.random.default_rng(1)
    times = START + np.cumsum(chance.integers(50_000_000, 56_000_000, rows))
    frame = pl.DataFrame({"Time": times, "Power": chance.integers(30_000, 300_000, rows)})
    frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S%.9f")


def write_nvidia(path: Path, rows: int) -> None:
    chance = np.random.default_rng(2)
    gpu = np.arange(rows) % GPUS
    milliseconds = np.cumsum(np.where(gpu == 0, 91, 3))
    frame = pl.DataFrame(
        {
            "time": START + milliseconds * 1_000_000,
            "gpu": gpu,
            "power": chance.integers(3_000, 40_000, rows),
            "load": chance.integers(0, 101, rows),
        }
    )
    line = pl.format(
        "{}, {}, {}.{} W, {} %",
        pl.col("time").dt.strftime(NVIDIA_TIME),
        "gpu",
        pl.col("power") // 100,
        (pl.col("power") % 100).cast(pl.String).str.zfill(2),
        "load",
    )
    header = "timestamp, index, power.draw [W], utilization.gpu [%]"
    frame.select(line.alias(header)).write_csv(path, quote_style="never")


def trapezoid(nanoseconds: np.ndarray, watts: np.ndarray) -> float:
    return float(np.dot(np.diff(nanoseconds).astype(float), watts[1:] + watts[:-1]) / 2e9)


def zeus_by_pyarrow(path: Path) -> float:
    types = pa.csv.ConvertOptions(column_types={"Time": pa.timestamp("ns"), "Power": pa.float64()})
    log = pa.csv.read_csv(path, convert_options=types)
    return trapezoid(log["Time"].cast(pa.int64()).to_numpy(), log["Power"].to_numpy()) / 1000


def by_gpu(nanoseconds: np.ndarray, gpu: np.ndarray, watts: np.ndarray) -> float:
    return sum(
        trapezoid(nanoseconds[rows], watts[rows]) for rows in (gpu == i for i in range(GPUS))
    )


def nvidia_by_pyarrow(path: Path) -> float:
    log = pa.csv.read_csv(
        path,
        pa.csv.ReadOptions(column_names=["time", "gpu", "power", "load"], skip_rows=1),
        convert_options=pa.csv.ConvertOptions(
            column_types={"time": pa.binary(), "gpu": pa.int8(), "power": pa.string()},
            include_columns=["time", "gpu", "power"],
        ),
    )
    # Its strptime takes no fractions, so the times are made ISO.
    iso = pc.replace_substring(log["time"], "/", "-").cast(pa.string())
    watts = pc.ascii_trim(log["power"], " W").cast(pa.float64())
    nanoseconds = iso.cast(pa.timestamp("ns")).cast(pa.int64())
    return by_gpu(nanoseconds.to_numpy(), log["gpu"].to_numpy(), watts.to_numpy())


def nvidia_by_polars(path: Path) -> float:
    schema = {"time": pl.String, "gpu": pl.Int8, "power": pl.String, "load": pl.String}
    columns = pl.scan_csv(path, schema=schema, has_header=False, skip_rows=1).select(
        pl.col("time").str.to_datetime(NVIDIA_TIME, time_unit="ns", cache=False).cast(pl.Int64),
        "gpu",
        pl.col("power").str.strip_chars(" W").cast(pl.Float64),
    )
    return by_gpu(*(column.to_numpy() for column in columns.collect(engine="streaming")))


def nvidia_by_duckdb(path: Path) -> float:
    query = """
        SELECT epoch_ns(time), gpu, rtrim(power, ' W')::DOUBLE
        FROM read_csv(?, header = true, auto_detect = false, columns =
            {'time': 'TIMESTAMP', 'gpu': 'TINYINT', 'power': 'VARCHAR', 'load': 'VARCHAR'})
    """
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        return by_gpu(*database.execute(query, [str(path)]).fetchnumpy().values())


def by_wattspan(path: Path) -> float:
    return float(
        json.loads(run(WATTSPAN, "energy", path, "--tz", "UTC", "--json").output)["joules"]
    )


def timing(peer: Peer, path: Path, joules: float) -> Callable[[], float]:
    def once() -> float:
        start = time.perf_counter()
        answer = peer(path)
        seconds = time.perf_counter() - start
        wait_for_quiet()
        if not math.isclose(answer, joules, rel_tol=1e-9):
            raise RuntimeError(f"{peer.__name__} gives {answer} J, and wattspan {joules} J")
        return seconds

    return once


def compare(
    name: str, long: Path, short: Path, peers: dict[str, Peer], target: float
) -> Iterator[Row]:
    joules = by_wattspan(long)
    contenders = {key: timing(peer, long, joules) for key, peer in peers.items()}
    contenders["wattspan"] = timing(by_wattspan, long, joules)
    contenders["a tenth"] = timing(by_wattspan, short, by_wattspan(short))
    contenders["wc -l"] = lambda: run("wc", "-l", long).seconds
    seconds = paired(contenders, ROUNDS)
    fastest = min(peers, key=lambda key: np.median(seconds[key]))
    detail = ", ".join(
        f"{key} {np.median(seconds[key]):.2f} s" for key in ("wattspan", *peers, "wc -l")
    )
    ratio = median_ratio(seconds[fastest], seconds["wattspan"])
    yield Row(f"{name}, 10M rows: speed", ratio, f"× {fastest}", at_least=target, detail=detail)
    growth = median_ratio(seconds["wattspan"], seconds["a tenth"])
    yield Row(f"{name}: time from 1M to 10M rows", growth, "×", at_most=12)
    for work, window in (("", ()), (" with a window", ("--start", 10))):
        small, large = (run(WATTSPAN, "energy", log, *window).peak_mib for log in (short, long))
        yield Row(f"{name}, 10M rows{work}: memory", large, "MiB", at_most=32)
        yield Row(f"{name}{work}: memory from 1M to 10M rows", large / small, "×", at_most=1.25)


def measure(scratch: Path) -> Iterator[Row]:
    long, short = scratch / "long.csv", scratch / "short.csv"
    write_zeus(long, ROWS)
    write_zeus(short, ROWS // 10)
    yield from compare("Zeus log", long, short, {"pyarrow": zeus_by_pyarrow}, target=5)
    write_nvidia(long, ROWS)
    write_nvidia(short, ROWS // 10)
    peers = {"pyarrow": nvidia_by_pyarrow, "polars": nvidia_by_polars, "DuckDB": nvidia_by_duckdb}
    yield from compare("nvidia-smi log", long, short, peers, target=3)
