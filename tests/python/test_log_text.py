"""However a log was saved, and however it writes its times, the result is the same."""

import gzip
import os
import random
from datetime import datetime, timedelta

import pytest
from pytest import approx

from power_logs import EPOCH, energy_of, refusal_of, table, timed, warned
from programs import cli, cli_json

CLEAN = timed("power_w,temp_°c", ["10.5,40", "20.5,41", "30.5,42"])
HEADER, *ROWS = CLEAN.splitlines()
SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "bars": CLEAN.replace(",", " | ").encode(),
    "spaces": CLEAN.replace(",", "   ").encode(),
    "quotes": "".join(
        f'"{line}"\n' for line in CLEAN.replace(",", '","').replace(".", ",").split()
    ).encode(),
    "capitals": CLEAN.upper().encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": CLEAN.encode("utf-16-be"),
    "latin-1": CLEAN.encode("latin-1"),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "no last line end": CLEAN.strip().encode(),
    "gzip in two parts": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "title and details": f"sep=,\nPower log\nRows,3,of 3\n\n{CLEAN}".encode(),
    "long preamble": ("cpu0: turbo ratio 42\n" * 900 + CLEAN).encode(),
    "units row": table("time,power,temp\ns,W,C", ROWS).encode(),
    "headers, blanks and a footer": table(
        HEADER, [ROWS[0], "", ",,", HEADER, *ROWS[1:], "Done."]
    ).encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_saved_in_another_way(tmp_path, way):
    (tmp_path / "log").write_bytes(SAVED_AS[way])
    result = cli_json("energy", tmp_path / "log")
    assert (result["joules"], result["warnings"]) == (41, [])


@pytest.mark.parametrize("size", [1, 4096, 3_000_000])
def test_a_run_of_nuls_is_a_line_break(tmp_path, size):
    hole = "\0" * size
    (tmp_path / "log").write_text(hole + table(HEADER, [ROWS[0] + hole + ROWS[1], ROWS[2]]))
    result = cli_json("energy", tmp_path / "log")
    assert result["joules"] == 41 and "NUL" in warned(result)


@pytest.mark.parametrize(
    ("values", "separator"),
    [
        (['"1,200.0"', '"1,200.0"'], ","),
        (['"1,200"', '"1,200"'], ","),
        (["1.200,0", "1.200,0"], ";"),
        (["1\u00a0200,0", "1 200"], ";"),
        (["1.2e3", "+12E+02"], ";"),
    ],
)
def test_thousands(values, separator):
    rows = [f"{i}{separator}{value}" for i, value in enumerate(values)]
    assert energy_of(table(f"seconds{separator}watts", rows))["joules"] == 1200


def test_unquoted_decimal_commas():
    assert energy_of(timed("power_w", ["10,5", "20", "30,5"]))["joules"] == 40.5
    assert "decimal commas" in refusal_of(timed("power_w,temp", ["10,5,40"] * 3))


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S+00:00",
        "%Y/%m/%d %H:%M:%S.%f",
        "%Y%m%d_%H%M%S",
        "%Y-%m-%d_%H-%M-%S",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y;%H:%M:%S,%f",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %I:%M:%S %p",
        "%a %b %d %H:%M:%S UTC %Y",
        "%a %d %b %Y %I:%M:%S %p UTC",
        "[%Y-%m-%d %H:%M:%S]",
        "%H:%M:%S;%Y-%m-%d",
        "%Y年%m月%d日 %H:%M:%S",
        "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
        "%Y-%m-%d %H:%M:%S.%f +0000 UTC m=+0.5",
        "%a %b %d %H:%M:%S NZDT %Y",
    ],
)
def test_dates_are_placed_exactly(tmp_path, pattern):
    start = datetime(2025, 12, 31, 23, 59, 58)
    rows = [f"{start + timedelta(seconds=i):{pattern}};10" for i in range(5)]
    (tmp_path / "dated").write_text(
        table("date;time;watts" if ";" in pattern else "time;watts", rows)
    )
    unix = [(EPOCH - 36002 + i, 1) for i in range(5)]
    (tmp_path / "unix").write_text(table("time,watts", unix))
    result = cli_json("energy", tmp_path / "dated", tmp_path / "unix", "--tz", "UTC")
    assert (result["joules"], result["seconds"], result["warnings"]) == (44, 4, [])


@pytest.mark.parametrize(
    ("name", "times", "seconds"),
    [
        ("time", ["23:59:59", "00:00:00", "0:0:1.5"], 2.5),
        ("time", ["11:59:59 AM", "12:00:00 PM", "12:00:01 PM"], 2),
        ("time", ["11:59:59 a.m.", "12:00:00 p. m.", "12:00:01 p.m."], 2),
        ("time", ["59:59.5", "00:00.0", "00:00.5"], 1),
        ("time", [0, 0.5, 1.25], 1.25),
        ("elapsed_ms", [0, 500, 1250], 1.25),
        ("elapsedMs", [0, 50, 100], 0.1),
        ("time", [0, 500, 1001], 1.001),
        ("time", [0, 300, 600], 600),
        ("time", [2 * 10**12 + i * 10**9 for i in range(3)], 2),
        ("time", ["12/31 23:59:59", "01/01 00:00:00", "01/01 00:00:01"], 2),
        ("time", ["0 days 23:59:59", "1 days 00:00:00", "1 days 00:00:01.5"], 2.5),
        ("time (min)", [0, 1, 2], 120),
        ("time", [46023.5, 46023.500115741, 46023.500231481], 20),
        ("t", [EPOCH * 1000 + i for i in range(3)], 2e-3),
        ("t", [EPOCH * 10**9 + i for i in range(3)], 2e-9),
        ("t", [f"{EPOCH}.00000000{i}" for i in range(3)], 2e-9),
        (
            "time",
            ["2026-01-01T10:00:00+02:00", "2026-01-01T08:00:01Z", "2026-01-01T03:00:02-0500"],
            2,
        ),
    ],
)
def test_other_times(name, times, seconds):
    result = energy_of(table(f"{name},watts", [(time, 10) for time in times]))
    assert result["seconds"] == approx(seconds, rel=1e-12)


def test_day_and_month():
    days = table("date,watts", [(f"0{day}/02/2026 12:00", 1) for day in (1, 2, 3)])
    assert "--dates" in refusal_of(days)
    assert energy_of(days, "--dates", "dmy")["seconds"] == 2 * 86400
    assert energy_of(days, "--dates", "mdy", "--tz", "UTC")["seconds"] == 59 * 86400
    for after in ("02/02", "01/03"):
        midnight = energy_of(
            table("time,watts", ["01/02/2026 23:59:59,1", f"{after}/2026 00:00:01,1"])
        )
        assert midnight["seconds"] == 2 and "--dates" in warned(midnight)


@pytest.mark.parametrize(
    "times",
    [
        ["2026-03-29 01:40", "2026-03-29 03:00", "2026-03-29 03:20", "2026-03-29 03:40"],
        ["2026-10-25 02:20", "2026-10-25 02:40", "2026-10-25 02:00", "2026-10-25 02:20"],
    ],
)
def test_summer_time(times):
    log = table("time,watts", [(time, 1) for time in times])
    told = energy_of(log, "--tz", "Europe/Berlin")
    assert (told["joules"], told["warnings"]) == (3600, [])
    local = energy_of(log, env={**os.environ, "TZ": "Europe/Berlin"})
    assert local["joules"] == 3600 and "--tz" in warned(local)
    assert "Mars/Olympus" in refusal_of(log, "--tz", "Mars/Olympus")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"time,power_w\n", "no rows"),
        (b"Dear reader,\nthis is a letter.\n", "no rows"),
        (timed("loss", [1, 2]).encode(), "--column"),
        (b"epoch,power_w\n1,10\n2,10\n3,10\n", "--period"),
        (timed("power_w", [1]).encode(), "fewer than two"),
        (timed("power_w", ["N/A"] * 3).encode(), "no readings"),
        (timed("power_w", [1, 1], step=0).encode(), "same time"),
        ((CLEAN + timed("temp,power_w", ["40,1"])).encode(), "line 5: a header with other columns"),
        (random.Random(1).randbytes(100_000), "binary"),
        (b"PK\x03\x04" + bytes(100), "workbook"),
        (bytes(100_000), "binary"),
        (b"time,power_w\n" + b"1" * 2_000_000, "line 2: the line is longer than the limit"),
        (timed("w," * 5000, ["1," * 5000] * 2).encode(), "limit of 4096"),
        (
            table("time,uuid,w", [(EPOCH, f"GPU-{i:012}", 1) for i in range(5000)]).encode(),
            "limit of 4096",
        ),
        (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "log.csv").write_bytes(content)
    message = cli("energy", tmp_path / "log.csv", status=2).stderr
    assert "log.csv" in message and cause in message


def test_each_column_has_its_own_decimal_mark():
    result = energy_of(table("seconds;GPU0", ["0.5;229,912", "1.5;229,912"]), "--unit", "W")
    assert result["joules"] == approx(229.912) and "comma" in warned(result)


def test_a_time_in_parts():
    dial = [(9, 59, 58, 5), (9, 59, 59, 5), (10, 0, 0, 5), (10, 0, 1, 5), (10, 0, 2, 5)]
    assert energy_of(table("hour,minute,second,watts", dial))["joules"] == 20
    halves = [(EPOCH + i // 2, i % 2 * 500_000_000, 5) for i in range(6)]
    assert energy_of(table("sec,nsec,watts", halves))["joules"] == 12.5
