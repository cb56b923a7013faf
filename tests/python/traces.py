"""Reads a trace by the rules of Perfetto's JSON importer. One test checks it against that."""

import json
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal


@dataclass
class Slice:
    process: str
    thread: str
    lane: int
    path: tuple  # the names of the slices around it, and its own
    start: int  # nanoseconds
    end: int
    args: dict


def _nanoseconds(microseconds):
    assert microseconds >= 0 and microseconds * 1000 % 1 == 0
    return int(microseconds * 1000)


class Trace:
    def __init__(self, path):
        document = json.loads(path.read_bytes().decode(), parse_float=Decimal)
        self.run_id = document["otherData"]["run_id"]
        by_phase = defaultdict(list)
        for event in document["traceEvents"]:
            assert event["ph"] in "MXCi" and isinstance(event["name"], str) and event["pid"] > 0
            by_phase[event["ph"]].append(event)
        self.processes = self._names(by_phase["M"], "process_name", "pid")
        self.threads = self._names(by_phase["M"], "thread_name", "tid")
        assert not self.processes.keys() & self.threads.keys()
        self.slices = list(self._nest(by_phase["X"]))
        self.marks = [(event["name"], _nanoseconds(event["ts"])) for event in by_phase["i"]]
        self.counters = defaultdict(list)
        for event in by_phase["C"]:
            point = _nanoseconds(event["ts"]), float(event["args"]["watts"])
            self.counters[self.processes[event["pid"]], event["name"]].append(point)

    @staticmethod
    def _names(events, kind, key):
        pairs = [(event[key], event["args"]["name"]) for event in events if event["name"] == kind]
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    def _nest(self, events):
        """A stable sort by time, then a stack for each thread. What overlaps would be dropped."""
        stacks = defaultdict(list)
        for event in sorted(events, key=lambda event: event["ts"]):
            start = _nanoseconds(event["ts"])
            end = start + _nanoseconds(event["dur"])
            stack = stacks[event["pid"], event["tid"]]
            while stack and stack[-1].end <= start:
                stack.pop()
            assert not stack or end <= stack[-1].end, f"{event} overlaps {stack[-1]}"
            path = (*(stack[-1].path if stack else ()), event["name"])
            names = self.processes[event["pid"]], self.threads[event["tid"]]
            stack.append(Slice(*names, event["tid"], path, start, end, event["args"]))
            yield stack[-1]
