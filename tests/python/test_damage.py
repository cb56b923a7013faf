"""A recorded file that is cut, flipped or zeroed loses only the frames that were touched."""

import random
import re
import time

import pytest

import wattspan
from launching import calls
from programs import cli

MARKER = b"\xf7WSP"
HEADER, NAMES, SPANS = 1, 2, 3
BATCHES, EACH = 6, 4


@pytest.fixture
def file():
    with wattspan.init("project", "name", energy="off") as run:
        for _ in range(BATCHES):
            for _ in range(EACH):
                with run.timer("outer"), run.timer("inner"):
                    pass
            run.flush()
            time.sleep(0.03)
    (path,) = run.path.iterdir()
    return path


def frames(data):
    """(start, end, kind) of each."""
    start = 0
    while start < len(data):
        assert data.startswith(MARKER, start)
        end = start + 14 + int.from_bytes(data[start + 11 : start + 14], "little")
        yield start, end, data[start + 10]
        start = end


def read(file, data):
    file.write_bytes(data)
    return wattspan.RunReader(file.parent).report()


def assert_only_touched_frames_are_lost(file, whole, damaged, start, end):
    touched = [frame for frame in frames(whole) if frame[0] < end and frame[1] > start]
    report = read(file, damaged)
    assert (report["project"], report["name"]) == ("project", "name")
    assert 0 < report["damaged"] <= touched[-1][1] - touched[0][0]
    most_lost = EACH * sum(kind == SPANS for _, _, kind in touched)
    assert calls(report).keys() == {"outer", "outer>inner"}
    for count in calls(report).values():
        assert BATCHES * EACH - most_lost <= count <= BATCHES * EACH


def test_a_cut_at_any_byte(file):
    whole = file.read_bytes()
    ends = [end for _, end, _ in frames(whole)]
    for size in range(ends[0]):
        with pytest.raises(ValueError, match=re.escape(str(file.parent))):
            read(file, whole[:size])
    at_last_end = None
    for size in range(ends[0], len(whole) + 1):
        report = read(file, whole[:size])
        if size in ends:
            at_last_end = size, calls(report)
        assert calls(report) == at_last_end[1]
        # A file's live writer may be in the middle of its last frame; this process is that writer.
        assert report["damaged"] in (0, size - at_last_end[0])
    assert at_last_end[1] == {"outer": BATCHES * EACH, "outer>inner": BATCHES * EACH}


def test_a_flipped_bit_in_any_byte(file):
    whole = file.read_bytes()
    assert {HEADER, NAMES, SPANS} <= {kind for _, _, kind in frames(whole)}
    bits = random.Random(1)
    for at in range(len(whole)):
        damaged = bytearray(whole)
        damaged[at] ^= 1 << bits.randrange(8)
        assert_only_touched_frames_are_lost(file, whole, damaged, at, at + 1)


def test_a_block_of_nuls_anywhere(file):
    whole = file.read_bytes()
    for at in range(0, len(whole) - 256, 13):
        damaged = whole[:at] + bytes(256) + whole[at + 256 :]
        assert_only_touched_frames_are_lost(file, whole, damaged, at, at + 256)


def test_the_report_for_people_says_so(file):
    file.write_bytes(bytes(100) + file.read_bytes()[100:])
    result = cli("report")
    assert re.search("damaged|could not be read", result.stdout + result.stderr)
    assert "inner" in result.stdout
