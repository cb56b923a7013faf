import datetime
import re
import signal
import subprocess

import pytest

from launching import eventually
from programs import WATTSPAN, cli, cli_json
from stand_ins import with_gpus

LOG = re.compile(r"Time,Power\n(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{9},\d+\n)+")


def test_it_writes_zeus_format_for_the_gpu_of_that_index(clock, tmp_path):
    log = tmp_path / "power.csv"
    clock.cli("monitor", log, 1, 50, 1, env=with_gpus("0", gpus="AA") | {"TZ": "Asia/Tokyo"})
    assert LOG.fullmatch(log.read_text())
    rows = log.read_text().splitlines()[1:]
    seconds = [datetime.datetime.fromisoformat(row[:26]).timestamp() for row in rows]
    assert len(rows) in (20, 21)  # the last is due at the very end
    assert [each - seconds[0] for each in seconds[:20]] == pytest.approx(
        [0.05 * row for row in range(20)], abs=1e-3
    )
    first = datetime.datetime.fromisoformat(rows[0][:26] + "+00:00").timestamp()
    assert first == pytest.approx(clock.wall_at_start, abs=0.1)
    assert cli_json("energy", log)["watts"] == pytest.approx(200)


@pytest.mark.parametrize(
    ("ending", "settings"),
    [(signal.SIGINT, {}), (signal.SIGTERM, {"fault": "hang", "fault_at": 0.3})],
)
def test_a_signal_leaves_whole_lines_even_if_the_driver_hangs(clock, tmp_path, ending, settings):
    log = tmp_path / "power.csv"
    command = [WATTSPAN, "monitor", log, "0", "1"]
    with subprocess.Popen(command, env=clock.environment(with_gpus(**settings))) as child:
        clock.sleep(0.4)
        child.send_signal(ending)
        clock.until(lambda: child.poll() is not None)
    assert child.returncode == 0
    assert LOG.fullmatch(log.read_text())


def test_with_no_pause_a_signal_still_leaves_whole_lines(tmp_path):
    log = tmp_path / "power.csv"
    with subprocess.Popen([WATTSPAN, "monitor", log, "0", "0"], env=with_gpus()) as child:
        eventually(lambda: log.exists() and log.stat().st_size > 100)
        child.terminate()
    assert child.returncode == 0 and LOG.fullmatch(log.read_text())


def test_a_lost_gpu_ends_the_log_with_an_error(clock, tmp_path):
    log = tmp_path / "power.csv"
    result = clock.cli("monitor", log, 0, 10, env=with_gpus(fault="lost", fault_at=0.4), status=2)
    assert "GPU is lost" in result.stderr
    assert LOG.fullmatch(log.read_text())


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["1"], {}, "usage"),
        (["soon", "10"], {}, "DURATION"),
        (["1", "-5"], {}, "SLEEP_MS"),
        (["1", "10", "3"], {}, "no GPU 3"),
        (["1", "10"], {"fault": "no-driver"}, "driver is not loaded"),
        (["1", "10"], {"fault": "unsupported"}, "not supported"),
    ],
)
def test_a_mistake_is_named_and_spares_an_older_log(tmp_path, arguments, settings, cause):
    log = tmp_path / "power.csv"
    log.write_text("yesterday's")
    assert cause in cli("monitor", log, *arguments, env=with_gpus(**settings), status=2).stderr
    assert log.read_text() == "yesterday's"


def test_a_log_that_cannot_be_written_is_named(tmp_path):
    log = tmp_path / "missing" / "power.csv"
    assert str(log) in cli("monitor", log, 1, 10, env=with_gpus(), status=2).stderr
