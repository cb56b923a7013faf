"""Writes run files whose every figure is known, from docs/format.md and none of wattspan's code.

    run = Run(runs_dir)
    rank = run.process(rank=0)
    rank.span("epoch", 0, 10, step=0)     # seconds on the process's own clock
    rank.span("load", 1, 3)               # nesting follows from the times
    rank.channel("gpu0", watts=100)
    rank.finish(10)                       # or fail, crash, leave_running: these write the file

What lies after the time of writing is left out, so a span that ends later is open. After
`leave_running` a later call appends the rest, as a live process would.
"""

import json
import os
import struct
from bisect import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import google_crc32c

START = 1_700_000_000  # Unix seconds; 2023-11-14 22:13:20 UTC
HEADER, NAMES, SPANS, POINTS, ENERGY, PULSE = range(1, 7)
MAIN, THREAD, TASK, GPU = range(4)
ACCUMULATE, ALL_RANKS, SYNC, EVENTS = 1, 2, 4, 8
ESTIMATED, UNCOUNTED, COUNTER, PER_PROCESS, FOLLOWED = 1, 2, 4, 8, 16
CALL, GIVEN_UP, ON_GPU = range(3)
CHANNEL_KINDS = ["other", "gpu", "cpu", "memory", "platform"]
NEVER = 1 << 60


def ns(seconds):
    whole = int(seconds)
    return whole * 10**9 + round((seconds - whole) * 1e9)


def uint(value):
    size = max(1, -(-value.bit_length() // 7))
    if size > 8:
        return b"\0" + value.to_bytes(8, "little")
    return ((2 * value + 1) << (size - 1)).to_bytes(size, "little")


def uints(*values):
    return b"".join(map(uint, values))


def sint(value):
    return uint(2 * value if value >= 0 else -2 * value - 1)


def real(*values):
    return struct.pack(f"<{len(values)}d", *values)


def text(*values):
    encoded = [value.encode() + b"\0" if value else b"" for value in values]
    return b"".join(uint(len(item)) + item for item in encoded)


def amount(value):
    return uint(int(value) + 1) if value == int(value) < 2**53 else uint(0) + real(value)


def record(kind, *fields):
    body = b"".join(fields)
    return bytes([kind]) + uint(len(body)) + body


def frame(kind, sequence, payload):
    body = uint(sequence) + payload
    head = bytes([kind]) + len(body).to_bytes(3, "little")
    checks = struct.pack(
        "<IH", google_crc32c.value(head + body), google_crc32c.value(head) & 0xFFFF
    )
    return b"\xf7WSP" + checks + head + body


def frames_of(data):
    """The (kind, offset, size) of each frame of a sound file."""
    offset = 0
    while offset < len(data):
        size = 14 + int.from_bytes(data[offset + 11 : offset + 14], "little")
        yield data[offset + 10], offset, size
        offset += size


def histogram(durations):
    shifts = [(d, max(0, d.bit_length() - 7)) for d in durations]
    out, before = b"", 0
    for bucket, count in sorted(Counter(64 * s + (d >> s) for d, s in shifts).items()):
        out += uints(bucket + 1 - before, count)
        before = bucket + 1
    return out + uint(0)


@dataclass(eq=False)
class Span:
    name: str
    start: int
    end: int
    step: int = 0
    metadata: object = None
    ending: int = CALL
    host_side: "Span | None" = None
    path: tuple = ()
    serial: int = 0
    parent_serial: int = 0


@dataclass
class Count:
    unit: int
    amount: float


@dataclass
class Annotation:
    span: Span
    metadata: object


@dataclass
class Track:
    head: bytes
    spans: list = field(default_factory=list)
    folds: list = field(default_factory=list)  # (start, end, dropped)
    remarks: list = field(default_factory=list)  # (time, a Count or an Annotation)
    open: list = field(default_factory=list)
    time: int = 0
    step: int = 0
    next_serial: int = 1

    def operations(self, after, until):
        """(time, is a start, span or remark) in order. At one time, remarks come first, and then
        stops, the innermost before the outer."""
        keyed = [((time, -1, index), False, it) for index, (time, it) in enumerate(self.remarks)]
        for index, span in enumerate(self.spans):
            keyed.append(((span.start, 1, -span.end, index, 0), True, span))
            instant = (span.end, 1, -span.end, index, 1)
            stop = instant if span.end == span.start else (span.end, 0, -span.start, -index, 0)
            keyed.append((stop, False, span))
        keyed = sorted((item for item in keyed if after < item[0][0] <= until), key=lambda i: i[0])
        return [(key[0], starts, span) for key, starts, span in keyed]

    def start(self, span):
        parent = self.open[-1] if self.open else Span("", 0, 0)
        twin = span.host_side
        span.path = twin.path if twin else (*parent.path, span.name)
        span.serial = twin.serial if twin else self.next_serial
        span.parent_serial = twin.parent_serial if twin else parent.serial
        self.next_serial += 1
        self.open.append(span)


def _serials(span):
    return uints(span.serial, span.serial - span.parent_serial if span.parent_serial else 0)


class Process:
    """One file. `start` is Unix seconds on its host's clock; `role` is 2 for `wattspan run`."""

    def __init__(self, path, *, frame_seconds=1.0, **header):
        self.path = path
        self.header = header
        self.period = ns(frame_seconds)
        self.timers, self.flags, self.keys, self.places = {}, defaultdict(int), {}, {}
        self.tracks, self.channels, self.notes, self.points, self.drifts = {}, [], [], [], []
        self.step_moves = set()
        self.units, self.counts = {}, []
        self.sequence, self.written = 0, -1

    def timer(self, name, flags):
        self.flags[name] |= flags

    def _track(self, track, kind=None):
        kind = (THREAD if track else MAIN) if kind is None else kind
        return self.tracks.setdefault(track, Track(uint(track << 2 | kind)))

    def span(self, name, start, end=None, *, step=0, track=0, kind=None, **options):
        """With no `end` it stays open. Track 0 is the main thread. `options` are `metadata`, and
        `ending=GIVEN_UP`."""
        span = Span(name, ns(start), NEVER if end is None else ns(end), step, **options)
        self._track(track, kind).spans.append(span)
        return span

    def gpu_span(self, name, host, gpu, *, device="GPU-0", step=0, stream=1000):
        """`host` and `gpu` are each a (start, end); the host's side is on the main thread."""
        self.timer(name, EVENTS)
        twin = self.span(name, *host, step=step, ending=ON_GPU)
        track = self.tracks.setdefault(stream, Track(uints(stream << 2 | GPU, 0) + text(device)))
        track.spans.append(Span(name, ns(gpu[0]), ns(gpu[1]), step, host_side=twin))

    def fold(self, start, end, *, track=0, dropped=False):
        """Store all that the track does from `start` to `end` as one fold."""
        self._track(track).folds.append((ns(start), ns(end), dropped))

    def scalar(self, key, value, step, time):
        number = self.keys.setdefault(key, len(self.keys))
        self.step_moves.add((ns(time), step))
        self.points.append(
            (ns(time), record(5, uint(number), sint(step), uint(ns(time)), real(value)))
        )

    def sum(self, name, step, time, total, calls):
        self.timer(name, ACCUMULATE)
        fields = uint(self._timer(name)), sint(step), uints(ns(time), ns(total), calls)
        self.points.append((ns(time), record(6, *fields)))

    def tally(self, path, time, calls, total):
        fields = uints(self._place(tuple(path)), ns(time), calls, ns(total))
        self.points.append((ns(time), record(7, fields)))

    def count(self, time, *, track=0, automatic=False, **amounts):
        """Work for the run, and for the track's spans with start < time <= end."""
        for name, value in amounts.items():
            count = Count(self._unit(name, automatic), value)
            self._track(track).remarks.append((ns(time), count))
            self.counts.append((ns(time), count))

    def annotate(self, span, time, metadata):
        """From `time` on, this is all the metadata of `span`, which must be open and not folded."""
        (track,) = (track for track in self.tracks.values() if span in track.spans)
        track.remarks.append((ns(time), Annotation(span, metadata)))

    def work_tally(self, path, time, *, automatic=False, **amounts):
        for name, value in amounts.items():
            unit = self._unit(name, automatic)
            fields = uints(self._place(tuple(path)), unit, ns(time)), real(value)
            self.points.append((ns(time), record(130, *fields)))
            self.counts.append((ns(time), Count(unit, value)))

    def note(self, backend, sentence):
        self.notes.append(record(10, text(backend, sentence)))

    def step_clock(self, time, seconds):
        """The wall clock jumps by `seconds` at `time`."""
        self.drifts.append((ns(time), ns(seconds)))

    def channel(self, name, watts, *, device=None, kind=None, period=0.1, first=0, **options):
        """`watts` is a number, or a list of (from time, watts) where None is a failing sensor.
        `options` are last (the time of the last sample), inside, model, backend, flags, limit,
        max_limit, resolution, late, failed, counter_joules and power_joules; and for a reader
        group: group, first_tick (seconds), tick_nanoseconds and since."""
        kind = kind or ("gpu" if name.startswith("gpu") else "cpu")
        device = device or (name.replace("gpu", "GPU-") if kind == "gpu" else name)
        levels = watts if isinstance(watts, list) else [(0, watts)]
        self.channels.append(
            {
                "name": name,
                "device": device,
                "kind": CHANNEL_KINDS.index(kind),
                "levels": [(ns(time), level) for time, level in levels] + [(NEVER, 0)],
                "period": ns(period),
                "first": ns(first),
                "resolution": period,
                "samples": 0,
                **options,
            }
        )

    def finish(self, time):
        return self._write(ns(time), 1)

    def fail(self, time):
        return self._write(ns(time), 2)

    def crash(self, time):
        """Reads as crashed by its stale heartbeat, unless `start` is recent."""
        return self._write(ns(time), 0)

    def leave_running(self, time):
        """Reads as running, as it names the calling process."""
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self.header["pid_space"] = f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}"
        self.header["pid"] = os.getpid()
        status = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
        self.header["pid_started"] = int(status[19])
        return self._write(ns(time), 0)

    def _timer(self, name):
        return self.timers.setdefault(name, len(self.timers))

    def _unit(self, name, automatic):
        return self.units.setdefault((name, automatic), len(self.units))

    def _work_records(self, until):
        """Each unit's running total after its last count in each period."""
        totals, latest = Counter(), {}
        for time, count in sorted(self.counts, key=lambda item: item[0]):
            totals[count.unit] += count.amount
            if self.written < time <= until:
                fields = uints(count.unit, time), real(totals[count.unit])
                latest[count.unit, time // self.period] = time, record(129, *fields)
        return list(latest.values())

    def _place(self, path):
        if path and path not in self.places:
            self._place(path[:-1])
            self._timer(path[-1])
            self.places[path] = len(self.places) + 1
        return self.places.get(path, 0)

    def _state(self, track):
        out = sint(track.step) + uints(track.next_serial, len(track.open))
        for span in track.open:
            out += uints(self._place(span.path), track.time - span.start) + _serials(span)
        return out

    def _operation(self, track, time, starts, span):
        if isinstance(span, Count):
            return uints(6 << 2 | 3, span.unit) + amount(span.amount)
        if isinstance(span, Annotation):
            above = track.open[::-1].index(span.span)
            return uints(9 << 2 | 3, above) + text(json.dumps(span.metadata))
        elapsed, track.time = time - track.time, time
        if starts:
            track.start(span)
            out = uint(4 << 2 | 3) + _serials(span) if span.host_side else b""
            if span.metadata is not None:
                out += uint(3 << 2 | 3) + text(json.dumps(span.metadata))
            return out + uints(elapsed << 2, self._place(span.path))
        above = len(track.open) - 1 - track.open.index(span)
        track.open.remove(span)
        change, track.step = span.step - track.step, span.step
        if not above and span.ending == CALL and change in (0, 1):
            return uint(elapsed << 2 | 1 + change)
        return uint(3) + sint(change) + uints(2 << 2 | 3, elapsed, above << 2 | span.ending, 0)

    def _fold(self, track, end, dropped, operations):
        own, busy, calls = Counter(), Counter(), defaultdict(list)
        out, work = uints(5 << 2 | 3, end - track.time), Counter()
        for time, starts, span in [*operations, (end, None, None)]:
            own.update({inner.path: time - track.time for inner in track.open[-1:]})
            busy.update({each.path: time - track.time for each in track.open})
            track.time = time
            if starts:
                track.start(span)
            elif isinstance(span, Count):
                work.update({(each, span.unit): span.amount for each in track.open})
            elif span:
                track.open.remove(span)
                track.step = span.step
                calls[span.path].append(span.end - span.start)
        out += uint(len(busy))
        for path, durations in ((path, calls[path]) for path in busy):
            out += uints(self._place(path), len(durations), len(durations) * dropped)
            out += uints(sum(durations), own[path], busy[path]) + histogram(durations)
        out += self._state(track)
        for (span, unit), value in work.items():
            if span in track.open:
                out += uints(7 << 2 | 3, track.open[::-1].index(span), unit) + amount(value)
            else:
                out += uints(8 << 2 | 3, self._place(span.path), unit) + amount(value)
        return out

    def _spans_frames(self, track, until):
        """(when written, kind, payload): a frame for each fold, and for each period with any."""
        folds = [fold for fold in track.folds if self.written < fold[1] <= until]
        groups = []
        for time, starts, span in track.operations(self.written, until):
            inside = (f for f in folds if (f[0] <= time < f[1] if starts else f[0] < time <= f[1]))
            key = next(inside, time // self.period)
            if not groups or groups[-1][0] != key:
                groups.append((key, []))
            groups[-1][1].append((time, starts, span))
        for key, operations in groups:
            start = track.time = key[0] if isinstance(key, tuple) else operations[0][0]
            body = self._state(track)
            if isinstance(key, tuple):
                body += self._fold(track, key[1], key[2], operations)
            else:
                body += b"".join(self._operation(track, *each) for each in operations)
            yield track.time, SPANS, track.head + uints(start, track.time - start) + body

    def _samples(self, until):
        moves = sorted(self.step_moves)
        for number, channel in enumerate(self.channels):
            first, last = channel["first"], min(until, ns(channel.get("last", 1e9)))
            for time in [*range(first, last, channel["period"]), last]:
                if time <= self.written or time < first:
                    continue
                parts = [
                    (max(0, min(time, stop) - max(first, begin)), watts)
                    for (begin, watts), (stop, _) in pairwise(channel["levels"])
                ]
                microjoules = round(sum(length * (watts or 0) for length, watts in parts) / 1000)
                missed = sum(length for length, watts in parts if watts is None)
                earlier = bisect(moves, (time + 1,))
                step = moves[earlier - 1][1] if earlier else 0
                channel["samples"] += 1
                yield time, record(9, uints(number, time, microjoules, missed), sint(step))

    def _batched(self, kind, records):
        batches = defaultdict(list)
        for time, encoded in sorted(records, key=lambda item: item[0]):
            batches[time // self.period].append((time, encoded))
        return [(batch[-1][0], kind, b"".join(e for _, e in batch)) for batch in batches.values()]

    def _pulse(self, time, state, frames):
        drift = sum(step for at, step in self.drifts if at <= time)
        moves = [step for at, step in self.step_moves if at <= time]
        lag = min(time, self.period) if frames else 0
        fields = uint(time), sint(drift), uints(lag, state), sint(max(moves, default=-1) + 1)
        return time, PULSE, record(11, *fields, uints(len(moves), 0))

    def _checkpoint(self):
        get = defaultdict(str, self.header).__getitem__
        number = defaultdict(int, self.header).__getitem__
        process = record(
            1,
            uint(self.header.get("version", 1)),
            text(get("run_id"), get("project"), get("name"), get("job")),
            uints(number("role") or bool(get("job")), number("rank"), number("world_size")),
            text(get("shared_key"), get("local_key")) + uint(number("restart")),
            text(get("host"), get("pid_space")) + uints(number("pid"), number("pid_started")),
            sint(ns(number("start"))) + sint(number("utc_offset")) + text(get("zone")),
            uint(number("energy")) + text(get("timing_prefix"), get("system_prefix")),
            text(*(json.dumps(get(key)) if get(key) else "" for key in ("config", "tags"))),
            text(get("notes")),
        )
        names = [
            record(2, uints(n, self.flags[name]), text(name)) for name, n in self.timers.items()
        ]
        names += [record(3, uints(n, 0), text(key)) for key, n in self.keys.items()]
        names += [record(128, uints(n, auto), text(name)) for (name, auto), n in self.units.items()]
        for path, place in self.places.items():
            names.append(record(4, uints(place, self._place(path[:-1]), self.timers[path[-1]])))
        energy = [_channel_record(*pair) for pair in enumerate(self.channels)] + self.notes
        parts = [(HEADER, process), (NAMES, b"".join(names)), (ENERGY, b"".join(energy))]
        return [(0, kind, payload) for kind, payload in parts if payload]

    def _write(self, until, state):
        frames = []
        for _, track in sorted(self.tracks.items()):
            frames += self._spans_frames(track, until)
        points = [point for point in self.points if self.written < point[0] <= until]
        frames += self._batched(POINTS, points + self._work_records(until))
        frames += self._batched(ENERGY, list(self._samples(until)))
        beats = {when for when, _, _ in frames[:: 1 + len(frames) // 1000]}
        beats |= {at for at, _ in self.drifts if self.written < at <= until}
        frames += [self._pulse(time, 0, frames) for time in beats]
        frames.sort(key=lambda item: item[0])
        checkpoint = self._checkpoint()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            for _, kind, payload in (
                checkpoint + frames + checkpoint + [self._pulse(until, state, [])]
            ):
                file.write(frame(kind, self.sequence, payload))
                self.sequence += 1
        self.written = until
        return self.path


def _channel_record(number, channel):
    get = defaultdict(int, channel).__getitem__
    return record(
        8,
        uint(number),
        text(get("name"), get("device"), get("inside"), get("model"), get("backend") or "test"),
        uints(get("kind"), get("flags")) + real(get("limit"), get("max_limit")),
        uints(ns(get("resolution")), get("samples"), get("late"), get("failed")),
        real(get("counter_joules"), get("power_joules")),
        uint(get("group")) + sint(ns(get("first_tick"))) + real(get("tick_nanoseconds") or 1),
        uint(ns(get("since"))),
    )


class Run:
    """A run's folder. `header` holds defaults for its processes: any field of the process record,
    with name, start (seconds), config and tags (as objects) for their longer namesakes."""

    def __init__(self, runs_dir, run_id="synthetic", **header):
        self.id = run_id
        self.path = Path(runs_dir) / run_id
        self.header = {
            "run_id": run_id,
            "project": "test",
            "host": "node0",
            "world_size": 1,
            "start": START,
            "timing_prefix": "timing",
            "system_prefix": "system",
            **header,
        }
        self.processes = []

    def process(self, rank=0, **header):
        """A rank that repeats, with a later `start`, is a new attempt."""
        path = self.path / f"rank{rank}-{len(self.processes)}.wsp"
        self.processes.append(Process(path, rank=rank, **{**self.header, **header}))
        return self.processes[-1]
