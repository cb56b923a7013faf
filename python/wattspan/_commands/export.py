"""The exports that need Python's libraries. The C command opens the file, and puts it in place."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any, BinaryIO

from wattspan import _export
from wattspan._commands import CommandError, require
from wattspan._span_columns import ALL_RANKS, Batch, each_batch

_BATCH_POINTS = 4096


def _arrow_table(arrow: Any, batch: Batch) -> Any:
    columns = {"run_id": arrow.repeat(batch.run_id, len(batch.columns["id"]))}
    for name, column in batch.columns.items():
        if name in batch.texts:
            columns[name] = arrow.array(batch.texts[name], arrow.string()).take(column)
        else:
            columns[name] = arrow.array(column, from_pandas=True)  # NaN becomes null
    return arrow.table(columns)


def _write_parquet(folder: str, rank: int, file: BinaryIO) -> None:
    arrow = require("pyarrow", "export")
    parquet = require("pyarrow.parquet", "export")
    writer = None

    def write(batch: Batch) -> None:
        nonlocal writer
        table = _arrow_table(arrow, batch)
        if writer is None:
            repetitive = ["run_id", "rank", "attempt", "track", "step", "calls", *batch.texts]
            writer = closing.enter_context(
                parquet.ParquetWriter(
                    file, table.schema, compression="zstd", use_dictionary=repetitive
                )
            )
        if len(table):
            writer.write_table(table)

    with ExitStack() as closing:
        each_batch(folder, rank, write)


def _write_tensorboard(folder: str, rank: int, file: BinaryIO) -> None:
    event_type = require("tensorboard.compat.proto.event_pb2", "export").Event
    writer = require("tensorboard.summary.writer.record_writer", "export").RecordWriter(file)
    writer.write(event_type(file_version="brain.Event:2").SerializeToString())

    def write(their_rank: int, points: list[tuple[str, int, float, float]]) -> None:
        suffix = f"/rank-{their_rank}" if their_rank and rank == ALL_RANKS else ""
        for key, step, time, value in points:
            event = event_type(wall_time=time, step=step)
            event.summary.value.add(tag=key + suffix, simple_value=value)
            writer.write(event.SerializeToString())

    _export.scalars(folder, rank, _BATCH_POINTS, write)


_WRITERS = {"parquet": _write_parquet, "tensorboard": _write_tensorboard}


def main(arguments: list[str]) -> int:
    if len(arguments) != 5 or arguments[0] not in _WRITERS:
        raise CommandError("this program is a part of wattspan export; see wattspan export --help")
    kind, folder, rank, descriptor, output = arguments
    try:
        with open(int(descriptor), "wb") as file:
            _WRITERS[kind](folder, int(rank), file)
    except OSError as error:
        raise CommandError(f"cannot write {output}: {error.strerror or error}") from error
    return 0
