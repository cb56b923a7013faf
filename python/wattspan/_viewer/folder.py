"""The folder of runs: which runs there are, and the ones held open. Nothing outside it is read."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import threading
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wattspan import _views

RUN_FILE_SUFFIX = ".wsp"
READ_SUFFIXES = (RUN_FILE_SUFFIX, ".wsl")  # the latter is an attached log
OPEN_RUNS = 32


class NoSuchRunError(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"this folder has no run {key!r}")


class File(NamedTuple):
    inode: int
    size: int
    modified: int


def _only_grew(before: dict[str, File], now: dict[str, File]) -> bool:
    return before.keys() == now.keys() and all(
        old == now[name] or (old.inode == now[name].inode and old.size < now[name].size)
        for name, old in before.items()
    )


class _Reader:
    """One run, read again only as far as its files have changed. Hold `lock` to use it."""

    def __init__(self, indexed: bool) -> None:
        self.lock = threading.Lock()
        self.indexed = indexed
        self.view: _views.View | None = None
        self.files: dict[str, File] = {}
        self.summary: dict[str, Any] = {}

    def update(self, path: Path, files: dict[str, File]) -> _views.View:
        view, self.view = self.view, None
        if view is None or not _only_grew(self.files, files):
            view = _views.open(os.fsencode(path), self.indexed)
        elif self.is_settled(files):
            self.view = view
            return view
        self.summary = json.loads(_views.refresh(view))
        self.view, self.files = view, files
        return view

    @property
    def status(self) -> str:
        return str(self.summary["run"]["status"])

    def is_settled(self, files: dict[str, File]) -> bool:
        """A running run can change with no write: it may have died."""
        return files == self.files and bool(self.summary) and self.status != "running"


class RunFolder:
    """A run's key is the name of its folder."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._lock = threading.Lock()
        self._outlines: dict[str, _Reader] = {}
        self._indexed: OrderedDict[str, _Reader] = OrderedDict()

    @staticmethod
    def _holds_run(path: Path) -> bool:
        try:
            return any(name.endswith(RUN_FILE_SUFFIX) for name in os.listdir(path))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _is_inside(self, path: str | Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.path)

    def _is_run(self, key: str) -> bool:
        if not key or key.startswith(".") or "/" in key or "\0" in key:
            return False
        path = self.path / key
        try:
            return (not path.is_symlink() or self._is_inside(path)) and self._holds_run(path)
        except PermissionError:
            return True  # listed, with its error
        except OSError:
            return False

    def keys(self) -> list[str]:
        """Sorted. The folder may be a single run's, or not be there yet."""
        try:
            names = sorted(os.listdir(self.path))
        except FileNotFoundError:
            return []
        keys = [name for name in names if self._is_run(name)]
        with self._lock:
            for gone in self._outlines.keys() - {*keys, self.path.name}:
                del self._outlines[gone]
        return keys or ([self.path.name] if self._holds_run(self.path) else [])

    def _files(self, folder: Path) -> Iterator[tuple[str, File]]:
        """Those that the reader would open."""
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or not entry.name.endswith(READ_SUFFIXES):
                    continue
                if entry.is_symlink() and not self._is_inside(entry.path):
                    raise ValueError(f"{entry.name} is a link that leads out of the folder")
                status = entry.stat()
                if not stat.S_ISREG(status.st_mode):
                    raise ValueError(f"{entry.name} is not a plain file")
                yield entry.name, File(status.st_ino, status.st_size, status.st_mtime_ns)

    def _find(self, key: str) -> tuple[Path, dict[str, File]]:
        if self._is_run(key):
            path = self.path / key
        elif key == self.path.name and self._holds_run(self.path):
            path = self.path
        else:
            raise NoSuchRunError(key)
        return path, dict(self._files(path))

    def checked_path(self, key: str) -> Path:
        """The run's folder, once all its files are known to be inside."""
        return self._find(key)[0]

    def summary(self, key: str) -> tuple[dict[str, Any], str]:
        """The run in brief, without reading its spans, and a word that changes when it does."""
        path, files = self._find(key)
        with self._lock:
            reader = self._outlines.setdefault(key, _Reader(indexed=False))
        with reader.lock:
            if not reader.is_settled(files):
                reader.update(path, files)
            if reader.is_settled(files):
                reader.view = None
            state = repr((reader.status, sorted(files.items())))
            return reader.summary, hashlib.sha256(state.encode()).hexdigest()[:16]

    @contextlib.contextmanager
    def view(self, key: str) -> Iterator[_views.View]:
        """The run, up to date, for this thread alone."""
        path = self.checked_path(key)
        with self._lock:
            reader = self._indexed.setdefault(key, _Reader(indexed=True))
            self._indexed.move_to_end(key)
            if len(self._indexed) > OPEN_RUNS:
                self._indexed.popitem(last=False)
        with reader.lock:
            view = reader.update(path, dict(self._files(path)))
            try:
                yield view
            except BaseException:
                reader.view = None  # a walk that failed cannot go on
                raise
