"""Counts the steps of a compiled optimizer, whose hooks are traced once and never run.

torch.compile keeps an assignment to a global out of the graph. The compiled code repeats it after
each run of the graph, by setting this module's attribute, and that calls the recorder.
"""

import sys
from types import ModuleType

from wattspan import _record

ended = False


def note_end() -> None:
    global ended
    ended = True


class _Module(ModuleType):
    ended = property(bool, _record.after_compiled_step)


sys.modules[__name__].__class__ = _Module
