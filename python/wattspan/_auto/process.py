"""What this process is to the command that `wattspan run --auto` runs."""

from __future__ import annotations

import os
import sys

_LAUNCHERS = {"torchrun", "accelerate", "accelerate-launch", "deepspeed"}
_LAUNCHER_MODULES = (
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.",
    "deepspeed.launcher.",
)


def _program() -> tuple[str, str]:
    """The script's path and the module after -m, of which at least one is empty."""
    first = sys.argv[0] if sys.argv else ""
    if first == "-m":  # until the module is found, and then the path of its file
        return "", sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    return "" if first in ("-", "-c") else first, ""


# Scripts rewrite sys.argv, so it is read before they run.
_SCRIPT, _MODULE = _program()


def name() -> str:
    """The script's name without its folder and suffix, or that of the module."""
    return _MODULE or os.path.basename(_SCRIPT.rstrip("/")).removesuffix(".py") or "python"


def path() -> bytes:
    return (_SCRIPT or _MODULE or "<string>").encode(errors="replace")


def is_launcher_or_compiler() -> bool:
    return (
        os.path.basename(_SCRIPT) in _LAUNCHERS
        or _MODULE.startswith(_LAUNCHER_MODULES)
        or "/_inductor/" in _SCRIPT
    )


def is_interactive() -> bool:
    return hasattr(sys, "ps1") or "ipykernel" in sys.modules


def is_spawned() -> bool:
    """Whether multiprocessing started it. Such a process may be a rank, or only a helper."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def cannot_train() -> bool:
    """In a DataLoader's worker, and while a spawned process loads its parent's script."""
    multiprocessing = sys.modules.get("multiprocessing")
    data = sys.modules.get("torch.utils.data")
    return bool(
        (multiprocessing and getattr(multiprocessing.current_process(), "_inheriting", False))
        or (data and data.get_worker_info())
    )


def has_process_group() -> bool:
    return bool(getattr(sys.modules.get("torch.distributed"), "is_initialized", bool)())


def is_later_rank() -> bool:
    variables = ("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
    return any(os.environ.get(name, "0") not in ("0", "-1") for name in variables)


def library_folders() -> list[bytes]:
    """Parts of a path that show that a file is not the user's own code."""
    package = os.path.dirname(os.path.dirname(__file__))
    folders = [os.path.dirname(os.__file__), os.path.dirname(sys.executable), package]
    parts = [f"{folder}/" for folder in folders if folder not in ("", "/")]
    parts += ["/site-packages/", "/dist-packages/", "/torchinductor_"]
    return [os.fsencode(part) for part in parts]
