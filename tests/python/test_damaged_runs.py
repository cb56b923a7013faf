"""Damage costs only the frames that it touches, and what is newer is refused."""

import pytest
from pytest import approx

from programs import cli, cli_json
from synthetic import ENERGY, HEADER, NAMES, SPANS, Run, frame, frames_of, record, uints
from wattspan import RunReader


def write(runs_dir, ending="finish", **header):
    rank = Run(runs_dir, name="named", **header).process()
    rank.span("epoch", 0, 5)
    for index in range(10):
        rank.span("step", index / 2 + 0.1, index / 2 + 0.4)
    rank.channel("cpu", 100, period=0.5)
    return getattr(rank, ending)(5)


def calls(report):
    return {"/".join(row["path"]): row["calls"] for row in report["timers"]}


def test_a_flipped_bit_in_any_frame(runs_dir):
    path = write(runs_dir)
    sound = path.read_bytes()
    frames = list(frames_of(sound))
    for kind, offset, size in frames[:-1]:
        for at in (offset, offset + 11, offset + size - 1):
            path.write_bytes(sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :])
            report = RunReader(path.parent).report()
            assert (report["name"], report["status"]) == ("named", "finished")
            assert report["damaged"] == size
            assert report["joules"] == approx(500 * report["energy_coverage"])
            assert report["energy_coverage"] >= (0.9 if kind == ENERGY else 1)
            assert calls(report).get("epoch/step") in ([8, 10] if kind == SPANS else [10])
            assert "damaged" in report["warnings"][0]


def test_a_cut_at_any_byte(runs_dir):
    path = write(runs_dir)
    sound = path.read_bytes()
    ends = [offset + size for _, offset, size in frames_of(sound)]
    steps = 0
    for length in range(ends[0], len(sound)):
        path.write_bytes(sound[:length])
        report = RunReader(path.parent).report()
        assert report["damaged"] == length - max(end for end in ends if end <= length)
        assert report["status"] == "crashed"
        assert calls(report).get("epoch/step", 0) >= steps
        steps = calls(report).get("epoch/step", 0)
    assert steps == 10


def test_a_torn_tail_of_a_live_file_is_no_damage(runs_dir):
    path = write(runs_dir, "leave_running")
    path.write_bytes(path.read_bytes() + frame(SPANS, 99, bytes(100))[:50])
    assert [cli_json("report")[key] for key in ("status", "damaged")] == ["running", 0]


def without(path, unwanted):
    data = path.read_bytes()
    parts = [
        bytes(size) if kind == unwanted else data[offset : offset + size]
        for kind, offset, size in frames_of(data)
    ]
    path.write_bytes(b"".join(parts))


def test_every_copy_of_the_names_lost(runs_dir):
    without(write(runs_dir), NAMES)
    assert calls(cli_json("report")) == {"(name lost)": 11}


def test_every_copy_of_the_header_lost(runs_dir):
    without(write(runs_dir), HEADER)
    report = cli_json("report")
    assert (report["id"], report["seconds"]) == ("synthetic", 5)
    assert calls(report) == {"epoch": 1, "epoch/step": 10}
    assert "lost its header" in report["warnings"][0]


def test_frames_that_are_gone_are_told(runs_dir):
    path = write(runs_dir)
    data = path.read_bytes()
    _, offset, size = [each for each in frames_of(data) if each[0] == SPANS][2]
    path.write_bytes(data[:offset] + data[offset + size :])
    report = cli_json("report")
    assert calls(report) == {"epoch": 1, "epoch/step": 8}
    assert "lost 1 of its frames" in report["warnings"][0]


@pytest.mark.parametrize(
    ("addition", "refused"),
    [
        (frame(9, 99, b""), True),
        (frame(NAMES, 99, record(99, b"x")), True),
        (frame(SPANS, 99, uints(0, 5, 0, 0, 1, 0, 60 << 2 | 3)), True),
        (frame(0x89, 99, b"x"), False),
        (frame(NAMES, 99, record(0x99, b"x")), False),
    ],
)
def test_what_a_later_release_adds(runs_dir, addition, refused):
    path = write(runs_dir)
    path.write_bytes(path.read_bytes() + addition)
    assert ("newer" in cli("report", status=2 * refused).stderr) == refused


def test_a_newer_version_is_refused(runs_dir):
    path = write(runs_dir, version=99)
    assert str(path) in cli("report", status=2).stderr
    with pytest.raises(ValueError, match="newer"):
        RunReader(path.parent)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "is empty"), (b"a,b\n" * 99, "not a wattspan")]
)
def test_what_is_no_run(tmp_path, content, cause):
    assert "not a wattspan run" in cli("report", tmp_path, status=2).stderr
    (tmp_path / "x.wsp").write_bytes(content)
    assert cause in cli("report", tmp_path, status=2).stderr
    assert "is a file" in cli("report", tmp_path / "x.wsp", status=2).stderr
    with pytest.raises(FileNotFoundError):
        RunReader(tmp_path / "absent")
