"""Text files inside one folder, saved safely while other runs and programs use them."""

import base64
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal

from planrail._files import locked, save
from planrail._paths import is_open, place_in, visible_paths
from planrail._text import MAX_FILE_BYTES, clip, decode, printable, read_text
from planrail.errors import ToolError, UsageError
from planrail.results import CallView
from planrail.tools import tool
from planrail.tools.memos import memo

ENCODING_SETTING = "encoding= or PLANRAIL_ENCODING"

MAX_LISTED = 1000


def _append(path: Path, data: bytes) -> None:
    """Add to a file in place, so that nothing is lost of what another program appends meanwhile."""
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


@dataclass(frozen=True)
class Written:
    path: str
    bytes: int


@dataclass(frozen=True)
class Workspace:
    folder: Path
    encoding: str | None

    @tool(effect="read", group="files", free=["folder", "pattern"])
    def list_files(self, folder: str = ".", pattern: str | None = None) -> list[str]:
        """List the paths in a folder of the workspace; folders end in /. Use it to find a file.

        Args:
            folder: Relative to the workspace.
            pattern: Such as *.csv, to search subfolders too.
        """
        with _explained(folder):
            root = self._root()
            start = self._inside(folder)
            if start == root and not root.exists():
                return []
            if not start.is_dir():
                raise ToolError(f"There is no folder {_quoted(folder)} in the workspace.", code="not_found")
            found = []
            for path in visible_paths(start, deep=bool(pattern)):
                relative = path.relative_to(root).as_posix()
                wanted = (pattern or "*").lower().removeprefix("**/")
                matches = fnmatch(path.name.lower(), wanted) or fnmatch(relative.lower(), wanted)
                if matches and is_open(Path(os.path.realpath(path)), root):
                    found.append(relative + "/" * path.is_dir())
                if len(found) > MAX_LISTED:
                    raise ToolError(f"There are over {MAX_LISTED:,} paths. Give a narrower pattern.", code="too_large")
            return sorted(found)

    @tool(effect="read", group="files")
    def read_file(self, path: str) -> str:
        """Read the text of a file, by its path in the workspace. Use list_files if the path is unknown."""
        with _explained(path):
            target = self._inside(path)
            if not target.is_file():
                raise ToolError(
                    f"There is no file {_quoted(path)} in the workspace, {self.folder}. Look with list_files.",
                    code="not_found",
                )
            return read_text(target, encoding=self.encoding, setting=ENCODING_SETTING)

    def _undo_write(self, call: CallView) -> None:
        """Put the file back as it was, or delete it if the write created it, unless it has changed since."""
        path = call.args["path"]
        kept = memo()
        if not kept and call.args.get("mode", "create") == "create":  # Its result was lost, but its arguments say all.
            kept = {"digest": _digest(call.args["content"].encode())}
        if "digest" not in kept:
            raise ToolError(f"The earlier content of {_quoted(path)} was not kept.", code="unsupported")
        with _explained(path):
            require_same_place(Path(kept.get("workspace", self.folder)), self.folder)
            target = self._inside(path)

            def is_unchanged() -> bool:
                is_small = target.is_file() and target.stat().st_size <= MAX_FILE_BYTES
                return is_small and _digest(target.read_bytes()) == kept["digest"]

            with locked(target):
                if not (is_unchanged() and _restore(target, kept, is_unchanged)):
                    raise ToolError(f"{_quoted(path)} has changed since, so it was left as it is.", code="changed")

    @tool(effect="write", group="files", free=["path", "content", "mode"], undo=_undo_write)
    def write_file(self, path: str, content: str, mode: Literal["create", "overwrite", "append"] = "create") -> Written:
        """Write text content to a path in the workspace. Use it when asked to save something."""
        with _explained(path):
            target = self._inside(path)
            data = content.encode()
            if target == self._root() or path.endswith(("/", "\\")) or (target.exists() and not target.is_file()):
                raise ToolError(f"{_quoted(path)} is not a file. Give a file's name.", code="invalid_arguments")
            _check_size(len(data))
            with locked(target):
                if mode == "create" and target.exists():
                    raise ToolError(f"{_quoted(path)} exists. Choose another path, or another mode.", code="exists")
                if mode == "append" and target.exists():
                    data = _addition(target, content)
                memo().update(_way_back(target, data, appends=mode == "append"), workspace=str(self._root()))
                if mode == "append":
                    _append(target, data)
                else:
                    save(target, data)
                return Written(target.relative_to(self._root()).as_posix(), target.stat().st_size)

    def _root(self) -> Path:
        return Path(os.path.realpath(self.folder))

    def _inside(self, path: str) -> Path:
        """Where a path really leads, links followed, provided that this is in the workspace."""
        if printable(path) != path or "\n" in path:
            raise ToolError("A path cannot hold control characters.", code="invalid_arguments")
        if (target := place_in(self._root(), path)) is None:
            raise ToolError(
                f"{_quoted(path)} is outside the workspace, or hidden. Use a path inside {self.folder}.", code="refused"
            )
        return target


def require_same_place(written: Path, own: Path) -> None:
    """An undo that acted on a copy, or on nothing, would leave its write standing."""
    if os.path.realpath(written) != os.path.realpath(own):
        raise ToolError(f"It was written to {written}, but this agent uses {own}. Undo it from there.", code="changed")


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ToolError(f"The file would be over {MAX_FILE_BYTES:,} bytes. Split it.", code="too_large")


def _addition(path: Path, content: str) -> bytes:
    """The content on a new line, with the file's line ends."""
    _check_size(path.stat().st_size)
    old = path.read_bytes()
    if b"\x00" in old or old.decode(errors="ignore").encode() != old:
        raise UsageError(f"{path.name} is not UTF-8, so appending would garble it. Write to another file.")
    text = decode(old)
    added = ("\n" if text and not text.endswith("\n") and not content.startswith("\n") else "") + content
    data = (added.replace("\r\n", "\n").replace("\n", "\r\n") if b"\r\n" in old else added).encode()
    _check_size(len(old) + len(data))
    return data


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _way_back(path: Path, data: bytes, *, appends: bool) -> dict[str, Any]:
    """What an undo needs: a digest of the file as it is about to be, and its old size or old bytes if it exists."""
    if not path.exists():
        return {"digest": _digest(data)}
    if path.stat().st_size > MAX_FILE_BYTES or not os.access(path, os.R_OK):
        return {}
    old = path.read_bytes()
    if appends:
        return {"digest": _digest(old + data), "size": len(old)}
    return {"digest": _digest(data), "old": base64.b64encode(old).decode()}


def _restore(path: Path, kept: dict[str, Any], is_unchanged: Callable[[], bool]) -> bool:
    if "old" in kept:
        return save(path, base64.b64decode(kept["old"]), provided=is_unchanged)
    if "size" in kept:
        os.truncate(path, kept["size"])  # In place, as the append was, for a program that holds the file open.
    else:
        path.unlink()
    return True


def _quoted(path: str) -> str:
    return repr(clip(path, 200))


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise ToolError(str(error), code="unsupported") from error
    except OSError as error:
        raise ToolError(f"Cannot use {_quoted(path)}: {error.strerror}. Try another path.", code="refused") from error
