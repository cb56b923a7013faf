"""MLflow, W&B and TensorBoard read back what run.metrics() gave them: `make test-trackers`.

All three write to local files, with their telemetry off.
"""

import json
import time

import pytest

import wattspan

NAMES = ["train", "train/step", "[LightningModule]Net.training_step", "größe: 1", "a//b/"]


@pytest.fixture
def intervals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    taken = []
    with wattspan.init("trackers", energy="estimate") as run:
        for _ in range(3):
            for name in NAMES:
                with run.timer(name):
                    busy_until = time.process_time() + 0.06
                    while time.process_time() < busy_until:
                        pass
            run.count(tokens=512, steps=1)
            taken.append(run.metrics())
    assert len(taken[-1]) == 3 + len(NAMES) + 2 * 2
    return taken


def by_step(points):
    """From (step, key, value)."""
    return [{key: value for at, key, value in points if at == step} for step in range(3)]


def test_mlflow(intervals, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    import mlflow

    with mlflow.start_run() as tracked:
        for step, figures in enumerate(intervals):
            mlflow.log_metrics(figures, step=step)
    client, run_id = mlflow.MlflowClient(), tracked.info.run_id
    points = [
        (point.step, key, point.value)
        for key in client.get_run(run_id).data.metrics
        for point in client.get_metric_history(run_id, key)
    ]
    assert by_step(points) == intervals


def wandb_records(path):
    """An offline run's file is a LevelDB log of protobuf records, in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, parts = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if 32768 - at % 32768 < 7:
            at += 32768 - at % 32768
            continue
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        parts += data[at + 7 : at + 7 + size]
        at += 7 + size
        if kind in (1, 4):  # a whole record, or the last part of one
            yield Record.FromString(parts)
            parts = b""


def test_wandb(intervals, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for folder in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{folder}", str(tmp_path))
    import wandb

    with wandb.init(settings=wandb.Settings(x_disable_stats=True, x_disable_meta=True)) as tracked:
        for figures in intervals:
            tracked.log(figures)
    wandb.teardown()
    (path,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    rows = [
        {
            item.key or item.nested_key[0]: json.loads(item.value_json)
            for item in record.history.item
        }
        for record in wandb_records(path)
        if record.HasField("history")
    ]
    assert [{key: row[key] for key in row if key[0] != "_"} for row in rows] == intervals


def test_tensorboard(intervals, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "board") as writer:
        for step, figures in enumerate(intervals):
            for key, value in figures.items():
                writer.add_scalar(key, value, step)
    events = EventAccumulator(str(tmp_path / "board")).Reload()
    points = [
        (point.step, key, point.value)
        for key in events.Tags()["scalars"]
        for point in events.Scalars(key)
    ]
    assert by_step(points) == [pytest.approx(figures, rel=1e-6) for figures in intervals]
