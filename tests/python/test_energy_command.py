"""`wattspan energy`: windows, rules, several logs and what it prints."""

import os
import pty
import subprocess
import time

import pytest
from pytest import approx

from power_logs import EPOCH, SAMPLES, energy_of, refusal_of, table, timed
from programs import WATTSPAN, cli, cli_json

RAMP = timed("power_w", range(0, 101, 10))  # 10 t watts, for 10 s


@pytest.mark.parametrize(
    ("arguments", "joules", "samples"),
    [
        ([], 500, 11),
        (["--start", 2.5, "--end", 4.5], 70, 2),
        (["--start", -2, "--end", 99], 180, 3),
        (["--start", -99, "--end", -8], 20, 3),
        (["--rule", "zeus"], 405, 10),
        (["--rule", "zeus", "--start", 2.5, "--end", 5], 80, 3),
        (["--rule", "zeus", "--start", -1], 85, 2),
    ],
)
def test_windows(arguments, joules, samples):
    result = energy_of(RAMP, *arguments)
    assert (result["joules"], result["channels"][0]["samples"]) == (approx(joules), samples)
    assert result["rule"] == ("zeus" if "zeus" in arguments else "exact")
    assert result["watts"] == approx(joules / result["seconds"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--start", 11], "outside the log; the log lasts 10 s"),
        (["--end", -11], "outside the log"),
        (["--start", 5, "--end", 4], "ends before it starts"),
        (["--rule", "zeus", "--start", 1.5, "--end", 2.5], "fewer than two samples"),
        (["--rule", "simpson"], "--rule"),
        (["--period", 0], "--period"),
        (["--devices", 0], "--devices"),
        (["--dates", "ymd"], "--dates"),
    ],
)
def test_bad_usage(arguments, cause):
    assert cause in refusal_of(RAMP, *arguments)


def test_a_missing_file_and_a_folder(tmp_path):
    assert "No such file" in cli("energy", tmp_path / "none", status=2).stderr
    assert "directory" in cli("energy", tmp_path, status=2).stderr


def test_several_logs_share_one_window(tmp_path):
    (tmp_path / "early").write_text(timed("power_w", [10] * 5))
    (tmp_path / "late").write_text(table("time,power", [(EPOCH + t, 100) for t in (3, 6)]))
    result = cli_json("energy", tmp_path / "late", tmp_path / "early", "--start", 2, "--end", -1)
    assert [channel["joules"] for channel in result["channels"]] == [200, 20]
    assert (result["joules"], result["seconds"]) == (220, 3)
    assert result["warnings"][0].startswith(str(tmp_path / "late"))


def test_a_log_given_twice_is_pointed_out():
    result = cli_json("energy", SAMPLES / "zeus.csv", SAMPLES / "zeus.csv")
    assert result["joules"] == approx(440) and "counts twice" in result["warnings"][0]


def test_the_text_has_the_total_a_curve_and_every_channel():
    text = cli("energy", SAMPLES / "powerjoular.csv").stdout
    assert text.startswith("60.0 J over 2.00 s, 30.0 W on average") and "exact rule" in text
    assert "█" * 60 in text and "no: inside Total Power" in text


def test_a_log_cannot_write_to_the_terminal():
    assert "\x1b" not in cli("energy", "-", input=timed("\x1b[2Jpower", [1, 1])).stdout


def test_progress_shows_on_a_terminal():
    screen, terminal = pty.openpty()
    command = [WATTSPAN, "energy", "-"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=terminal
    ) as process:
        log = timed("power_w", [1] * 80_000).encode()
        process.stdin.write(log[:500_000])
        time.sleep(0.4)
        process.communicate(log[500_000:])
    os.close(terminal)
    assert b"reading" in os.read(screen, 1000)
    os.close(screen)
