"""Timers for a script that has none: `wattspan run --auto` and `init(auto=True)`.

This loads in every Python process of the command, before its script. So it imports next to nothing,
and each hook waits until the script itself imports the library that it times.
"""

from __future__ import annotations

import sys

from wattspan import _run
from wattspan._after_import import after_import
from wattspan._auto import process
from wattspan._auto.guard import Hook
from wattspan._auto.session import session

# The module to wait for; what is timed there; our module and function that install the hook.
_HOOKS = (
    ("torch", "module calls", "torch_hooks", "time_modules"),
    ("torch", "backward passes", "torch_hooks", "time_backward"),
    ("torch", "optimizer steps", "torch_hooks", "time_optimizers"),
    ("torch", "DataLoaders", "torch_hooks", "time_loaders"),
    ("torch", "torch.save", "torch_hooks", "time_saves"),
    ("torch.distributed.checkpoint", "distributed checkpoints", "torch_hooks", "time_saves"),
    ("safetensors.torch", "safetensors", "torch_hooks", "time_saves"),
    ("torch._dynamo", "compiled code", "torch_hooks", "hide_from_compiler"),
    ("lightning.pytorch", "Lightning", "trainers", "attach_to_lightning"),
    ("pytorch_lightning", "Lightning", "trainers", "attach_to_lightning"),
    ("transformers.trainer", "the Trainer", "trainers", "attach_to_hugging_face"),
)


def _install_later(library: str, subject: str, module: str, function: str) -> None:
    hook = Hook(subject)
    name = f"{__name__}.{module}"

    def install(imported: object) -> None:
        __import__(name)
        getattr(sys.modules[name], function)(hook, imported)

    after_import(library, lambda imported: hook(install, imported))


def start() -> None:
    """Install the hooks, once. They record in the runs that `session` is told to follow."""
    if _run.open_automatic is None:
        _run.open_automatic = session.open
        for row in _HOOKS:
            _install_later(*row)


def start_under_command() -> None:
    if process.is_launcher_or_compiler():
        return
    session.follow_every_run()
    start()
