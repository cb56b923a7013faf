"""Ranks of one run on one host, which begin and end when a test tells them to, on its clock."""

import contextlib
import json
import subprocess
import sys

# Evaluates each line of its input, and answers with a line of JSON.
RANK = """
import json, os, sys, time, wattspan
scope = {"os": os, "time": time, "wattspan": wattspan}
for line in sys.stdin:
    print(json.dumps(eval(line, scope), default=str), flush=True)
"""


class Rank:
    def __init__(self, clock, number, world_size, environment):
        self.clock = clock
        launcher = {"RANK": str(number), "WORLD_SIZE": str(world_size), "WATTSPAN_RUN_ID": "ranks"}
        self.process = subprocess.Popen(
            [sys.executable, "-c", RANK],
            env=clock.environment(environment) | launcher,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return json.loads(self.clock.read_line(self.process))

    def begin(self, options=""):
        """The run's folder."""
        return self.ask(f"(run := wattspan.init('ranks', {options})).path")

    def finish(self):
        self.ask("run.finish()")

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def ranks(clock, *environments):
    """One rank for each environment, with Python started and no run open."""
    started = [
        Rank(clock, number, len(environments), each) for number, each in enumerate(environments)
    ]
    try:
        for rank in started:
            rank.ask("0")
        yield started
    finally:
        for rank in started:
            rank.kill()
            rank.process.stdin.close()
            rank.process.stdout.close()
