"""Timers inside torch.compile'd code: they cost only their breaks, or with "skip" nothing."""

import gc
import warnings

import pytest
import torch

import wattspan
from programs import python
from wattspan.nested import getTimer

pytestmark = [pytest.mark.extended, pytest.mark.filterwarnings("ignore:.*inside torch.compile")]

anywhere = wattspan.timer("a")


class Backend:
    """Runs graphs as they are, and notes each operation with the timers that were running."""

    def __init__(self, run=None):
        self.run, self.graphs, self.operations = run, 0, {}

    def __call__(self, graph, inputs):
        self.graphs += 1
        names = [node.target for node in graph.graph.nodes if node.op == "call_method"]

        def execute(*arguments):
            running = "".join(name for name in "ab" if self.run and self.run.timer(name).running)
            self.operations.update(dict.fromkeys(names, running))
            return graph(*arguments)

        return execute


def by_name(run, x):
    x = x.cos()
    with run.timer("a"):
        x = x.sin()
    with wattspan.timer("b", metadata={"size": 2}) as timer:
        x = x.tanh()
        timer.annotate(done=True)
    return x.exp()


def held(run, x):
    x = x.cos()
    with anywhere:
        x = x.sin()
    with wattspan.current_run().timer("b"), torch.no_grad():
        x = x.tanh()
    return x.exp()


def by_hand(run, x):
    x = x.cos()
    timer = run.timer("a").start()
    x = x.sin()
    timer.stop()
    wattspan.timer("b").start()
    x = x.tanh()
    wattspan.timer("b").stop()
    return x.exp()


@wattspan.timer("a")
def sine(x):
    return x.sin()


def returns_inside(run, x):
    with run.timer("b"):
        return x.tanh()


def in_helpers(run, x):
    with torch.no_grad():
        return returns_inside(run, sine(x.cos())).exp()


def nested(run, x):
    with run.timer("a"):
        x = x.cos()
        with run.timer("b"):
            x = x.sin()
            torch._dynamo.graph_break()
            x = x.tanh()
        return x.exp()


def stacked(run, x):
    x = x.cos()
    with getTimer().span("a") as timer:
        x = x.sin()
        timer.start("b")
        x = x.tanh()
        timer.stop()
    return x.exp()


def in_loop(run, x):
    x = x.cos()
    for name, operation in (("a", torch.sin), ("b", torch.tanh)):
        with run.timer(name):
            x = operation(x)
    return x.exp()


def in_try(run, x):
    try:
        with run.timer("a"):
            x = x.cos().sin()
            raise KeyError
    except KeyError:
        with run.timer("b"):
            x = x.tanh()
    return x.exp()


X = torch.ones(2)
EXPECTED = X.cos().sin().tanh().exp()
IN_TURN = {"cos": "", "sin": "a", "tanh": "b", "exp": ""}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch._dynamo.reset()
    yield
    getTimer().reset()


def calls(run):
    return {tuple(row["path"]): row["calls"] for row in run.report()["timers"]}


@pytest.mark.parametrize(
    ("function", "operations"),
    [
        (by_name, IN_TURN),
        (held, IN_TURN),
        (by_hand, IN_TURN),
        (in_helpers, IN_TURN),
        (nested, {"cos": "a", "sin": "ab", "tanh": "ab", "exp": "a"}),
        (stacked, dict.fromkeys(IN_TURN, "")),
        (in_loop, None),  # Dynamo compiles no function that breaks in a loop or a `try`
        (in_try, None),
    ],
)
def test_recording_compiles_every_operation_inside_its_timers(function, operations):
    with wattspan.init("test", energy="off") as run:
        backend = Backend(run)
        compiled = torch.compile(function, backend=backend)
        assert torch.equal(compiled(run, X), EXPECTED)
        graphs = backend.graphs
        for _ in range(2):
            assert torch.equal(compiled(run, X), EXPECTED)
        assert backend.graphs == graphs
        assert operations is None or backend.operations == operations
        inner = ("a", "b") if function in (nested, stacked) else ("b",)
        assert calls(run) == {("a",): 3, inner: 3}


def test_recording_warns_once_at_the_users_line():
    with wattspan.init("test", energy="off") as run, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for function in (by_name, held, by_name):
            torch.compile(function, backend="eager")(run, X)
    assert [(w.filename, 'compiled="skip"' in str(w.message)) for w in caught] == [(__file__, True)]


def test_an_error_in_a_graph_ends_the_span():
    def pick(run, x, index):
        with run.timer("a"):
            return x[index].sin()

    with wattspan.init("test", energy="off") as run:
        compiled = torch.compile(pick, backend="eager")
        compiled(run, X, torch.tensor([0]))
        with pytest.raises(IndexError):
            compiled(run, X, torch.tensor([7]))
        gc.collect()
        assert not run.timer("a").running
        assert calls(run) == {("a",): 2}


@pytest.mark.parametrize("function", [by_name, held, by_hand, in_helpers, stacked, in_loop, in_try])
def test_skipping_leaves_one_graph(function):
    with wattspan.init("test", energy="off", compiled="skip") as run:
        backend = Backend()
        compiled = torch.compile(function, backend=backend, fullgraph=True)
        for _ in range(2):
            with run.timer("around"):
                assert torch.equal(compiled(run, X), EXPECTED)
        assert backend.graphs == 1
        assert calls(run) == {("around",): 2}


def test_each_run_chooses_for_itself():
    compiled = torch.compile(nested, backend="eager")
    for choice, expected in (("skip", 0), ("record", 2), ("skip", 0)):
        with wattspan.init("test", energy="off", compiled=choice) as run:
            assert torch.equal(compiled(run, X), EXPECTED)
            assert sum(calls(run).values()) == expected
    with pytest.raises(ValueError, match="compiled"):
        wattspan.init("test", compiled=True)


def test_a_skipped_count_says_so():
    def step(run, x):
        run.count(tokens=2)
        return x.sin()

    with (
        wattspan.init("test", energy="off", compiled="skip") as run,
        pytest.warns(RuntimeWarning, match=r"count\(\) inside"),
    ):
        torch.compile(step, backend="eager", fullgraph=True)(run, X)
        run.flush()


def test_disabled_timers_skip_with_no_run_and_torch_is_not_imported_first(monkeypatch):
    monkeypatch.setenv("WATTSPAN_DISABLE", "1")
    python("""
        import sys, wattspan

        @wattspan.timer("outer")
        def step(x):
            with wattspan.timer("block"):
                wattspan.count(steps=1)
                return x.sin()

        assert "torch" not in sys.modules
        import torch
        assert torch.compile(step, backend="eager", fullgraph=True)(torch.zeros(1)).item() == 0
    """)
