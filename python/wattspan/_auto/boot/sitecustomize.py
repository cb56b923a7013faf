"""Starts wattspan's automatic timers, then runs the sitecustomize that this one hides.

`wattspan run --auto` puts this folder first in PYTHONPATH. Any Python may run this file, also one
that is too old for wattspan or does not have it installed, so it keeps to the oldest syntax.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))


def _start():  # type: ignore[no-untyped-def]  # noqa: ANN202
    from importlib.machinery import PathFinder

    # By its path, as nothing else of wattspan's environment may become importable here.
    spec = PathFinder.find_spec("wattspan", [os.path.dirname(_PACKAGE)])
    assert spec and spec.loader
    sys.modules["wattspan"] = package = type(sys)("wattspan")
    vars(package).update(
        __spec__=spec,
        __loader__=spec.loader,
        __path__=spec.submodule_search_locations,
        __file__=spec.origin,
        __package__="wattspan",
    )
    spec.loader.exec_module(package)
    from wattspan._auto import start_under_command

    start_under_command()


def _run_hidden():  # type: ignore[no-untyped-def]  # noqa: ANN202
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
        sys.modules["sitecustomize"] = ours  # the import that runs this file expects to find one


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
try:
    # A free-threaded Python, whose flags hold a "t", cannot load the recorder.
    if sys.version_info[:2] >= (3, 10) and "t" not in sys.abiflags:
        _start()  # type: ignore[no-untyped-call]
finally:
    _run_hidden()  # type: ignore[no-untyped-call]
