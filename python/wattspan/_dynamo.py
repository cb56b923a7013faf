"""Timers as torch's compiler, Dynamo, sees them. Loaded once the program has imported Dynamo.

Dynamo cannot trace C. By itself it breaks the graph at each call of a timer, and at `with timer:`
gives up the rest of the function. Here each of wattspan's types gets a stand-in for tracing. When
timers skip, the stand-in does nothing. When they record, it breaks the graph where the real timer
must run, and nowhere else.

Dynamo has no public way to do this for a context manager that is written in C.
"""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any

from . import _compiled, _record

_BREAKS = (
    "a timer inside torch.compile'd code breaks the graph at its start and its stop, which can "
    'slow that code down. Time the compiled call from outside, or pass compiled="skip" to init()'
)
_NOT_COUNTED = (
    'count() inside torch.compile\'d code is skipped under compiled="skip". Call it outside'
)
_RESULTS_WHEN_SKIPPED = {"stop": 0.0, "flush": 0.0, "cancel": False, "annotate": None}

_dynamo: Any = sys.modules["torch._dynamo"]
_builder = _dynamo.variables.builder.VariableBuilder
_contexts = _dynamo.variables.ctx_manager
_sources = _dynamo.source
_constant = _dynamo.variables.ConstantVariable.create
_UserObject: Any = _dynamo.variables.UserDefinedObjectVariable
_UserContext: Any = _contexts.GenericContextWrappingVariable
_Context: Any = _contexts.ContextWrappingVariable


def _source(tx: Any, name: str) -> Any:
    return _sources.AttrSource(tx.import_source(_compiled.__name__), name)


def _variable(tx: Any, name: str) -> Any:
    """A global of `_compiled`, with a guard on it."""
    return _builder(tx, _source(tx, name))(getattr(_compiled, name))


def _skips(tx: Any) -> bool:
    return bool(_variable(tx, "skips").as_python_constant())


def _break_graph(*_: object) -> Any:
    _compiled.warn_once(_BREAKS)
    raise _dynamo.exc.Unsupported(f"wattspan: {_BREAKS}")


def _break_before_next_instruction(tx: Any) -> None:
    """The instruction that enters a `with` block is not one at which Dynamo can break."""

    def break_here(tx: Any, instruction: Any) -> None:
        del tx.dispatch_table
        tx.instruction_pointer -= 1
        nothing = _dynamo.bytecode_transformation.create_instruction("NOP")
        _break_at(tx, nothing)

    tx.dispatch_table = [break_here] * len(tx.dispatch_table)


_break_at = _dynamo.symbolic_convert.break_graph_if_unsupported(
    push=False, msg_prefix="Entering a wattspan timer"
)(_break_graph)


class _BlockEnd(_Context):  # type: ignore[misc]
    """The `__exit__` of a recording block. At run time it is a `_compiled.OpenBlock`."""

    def __init__(self, block: Any) -> None:
        super().__init__(target_values=None)
        self.block = block

    def exit(self, tx: Any, *exception: Any) -> Any:
        return _break_graph()

    def reconstruct_type(self, codegen: Any) -> None:
        if isinstance(self.block.value, _compiled.OpenBlock):
            codegen(self.block)
            return
        # This runs between the graph before the block and the block's first, and starts the span.
        codegen.add_push_null(lambda: codegen(_source(codegen.tx, "OpenBlock")))
        codegen(self.block)
        codegen.extend_output(_dynamo.bytecode_transformation.create_call_function(1, False))


class _Opaque:
    """Dynamo would trace into the pure-Python fallback's methods. This sends them to `call_method`,
    where those that are written in C go."""

    value: Any
    source: Any

    def var_getattr(self, tx: Any, name: str) -> Any:
        method = getattr(type(self.value), name, None)
        if isinstance(method, FunctionType) and method.__module__.startswith(_record.__name__):
            source = self.source and _sources.AttrSource(self.source, name)
            return _dynamo.variables.GetAttrVariable(self, name, source=source)
        return super().var_getattr(tx, name)  # type: ignore[misc]


class _Block(_Opaque, _UserContext):  # type: ignore[misc]
    """A Timer, what a stack timer's span() returns, or an OpenBlock."""

    def supports_graph_breaks(self) -> bool:
        return True

    def _is(self, variable: Any) -> bool:
        return variable is not None and variable.realize() is self

    def enter(self, tx: Any) -> Any:
        # Dynamo leaves and enters every open context manager around a break. A span must go on,
        # so it is given one that does nothing, and only the block's real end is ours.
        if tx.block_stack and self._is(tx.block_stack[-1].with_context):
            tx.block_stack[-1].with_context = _contexts.NullContextVariable()
        exits = [item for item in tx.stack if type(item) is _contexts.WithExitFunctionVariable]
        if not exits or not self._is(exits[-1].ctx):
            return _constant(None) if _skips(tx) else _break_graph()
        is_open = isinstance(self.value, _compiled.OpenBlock)
        records = is_open or not _skips(tx)
        exits[-1].ctx = _BlockEnd(self) if records else _contexts.NullContextVariable()
        if records and not is_open:
            _break_before_next_instruction(tx)
        if hasattr(type(self.value), "_nested"):
            return _builder(tx, _sources.AttrSource(self.source, "_nested"))(self.value._nested)
        return self

    def exit(self, tx: Any, *exception: Any) -> Any:
        return _constant(None) if _skips(tx) else _break_graph()

    def call_function(self, tx: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(self.value, _compiled.OpenBlock):
            return _break_graph() if args else self
        return args[0] if _skips(tx) and args else _break_graph()

    def call_method(self, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name in ("start", "_with_json", "__enter__"):
            return self if _skips(tx) else _break_graph()
        if name in _RESULTS_WHEN_SKIPPED or name == "__exit__":
            return _constant(_RESULTS_WHEN_SKIPPED.get(name)) if _skips(tx) else _break_graph()
        return super().call_method(tx, name, args, kwargs)


def _get_timer(tx: Any) -> Any:
    return _variable(tx, "SKIPPED") if _skips(tx) else _break_graph()


def _count(tx: Any) -> Any:
    if not _skips(tx):
        raise _dynamo.exc.Unsupported("wattspan: count() in compiled code breaks the graph")
    if not _record.is_disabled():
        _compiled.warn_once(_NOT_COUNTED)
    return _constant(None)


class _Run(_Opaque, _UserObject):  # type: ignore[misc]
    def call_method(self, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name in ("timer", "count"):
            return _get_timer(tx) if name == "timer" else _count(tx)
        return super().call_method(tx, name, args, kwargs)


class _NestedTimer(_Opaque, _UserObject):  # type: ignore[misc]
    def call_method(self, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name == "span":
            return _get_timer(tx)
        if name in ("start", "stop"):
            return _constant(_RESULTS_WHEN_SKIPPED.get(name)) if _skips(tx) else _break_graph()
        return super().call_method(tx, name, args, kwargs)


def _wrap_object(stand_in: Any, builder: Any, value: object) -> Any:
    builder.install_guards(_dynamo.guards.GuardBuilder.TYPE_MATCH)
    variable = stand_in(value, source=builder.source)
    effects = builder.tx.output.side_effects
    if not effects.cls_supports_mutation_side_effects(type(value)):
        return variable
    return effects.track_object_existing(value, variable)


def _wrap_function(trace: Any, builder: Any, value: Any) -> Any:
    builder.install_guards(_dynamo.guards.GuardBuilder.ID_MATCH)

    def call(*args: Any, **kwargs: Any) -> Any:
        return trace(_dynamo.symbolic_convert.InstructionTranslator.current_tx())

    return _dynamo.variables.LambdaVariable(call, source=builder.source)


def _current_run(tx: Any) -> Any:
    module = tx.import_source(_record.__name__)
    source = _sources.CallFunctionNoArgsSource(_sources.AttrSource(module, "current_run"))
    return _builder(tx, source)(_record.current_run())


def install() -> None:
    from ._run import Run
    from .nested import Timer as NestedTimer

    if not _record.HAS_CORE:  # else the compiler takes up its functions after a graph break
        _dynamo.trace_rules.add(_record.__name__)
    blocks = _record.Timer, _record.CurrentRunTimer, _record.Block, _compiled.OpenBlock
    types = {**dict.fromkeys(blocks, _Block), Run: _Run, NestedTimer: _NestedTimer}
    for kind, stand_in in types.items():
        for traces_numpy in (False, True):
            table = _builder._type_dispatch_impl(traces_numpy)
            table[kind] = functools.partial(_wrap_object, stand_in)
    functions = {
        _record.timer: _get_timer,
        _record.count: _count,
        _record.current_run: _current_run,
    }
    for function, trace in functions.items():
        _builder._id_dispatch()[id(function)] = functools.partial(_wrap_function, trace)
