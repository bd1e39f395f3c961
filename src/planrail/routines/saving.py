"""Puts a routine into a file, and leaves the rest of that file as people wrote it."""

import ast
import re
from collections.abc import Callable, Container
from itertools import chain, count
from os import PathLike
from pathlib import Path

from planrail._files import locked, save
from planrail.errors import ToolError, UsageError
from planrail.routines.library import files_at, read_file
from planrail.routines.linking import PRESET
from planrail.routines.parsing import RoutineFile, TopStatement, bound_name

_ENCODINGS = [("\ufeff".encode(name), name) for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")]
"""Each with its byte-order mark. That of UTF-32 starts with that of UTF-16, so it comes first."""


def file_for(name: str, path: str | PathLike[str]) -> Path:
    """Where a routine goes: that file or, in a folder, the one that has it already or a new one of its name."""
    path = Path(path)
    if path.suffix.lower() == ".py" and not path.is_dir():
        return path
    if path.suffix and not path.is_dir():
        raise UsageError(f"{path} cannot hold routines. Give a .py file, or a folder.")
    holders = (file for file in files_at(path) if name in read_file(file).owners) if path.exists() else iter(())
    return next(holders, path / f"{name}.py")


def save_routine(
    name: str, source: str, path: str | PathLike[str], replaces: str | None, reload: Callable[[], None]
) -> Path:
    """`replaces` is the version that `source` was made from. No other is overwritten."""
    file = file_for(name, path)
    real = file.resolve()
    try:
        with locked(real):
            text = _with_routine(file, name, source, replaces)
            save(real, _encoded_like(real.read_bytes() if real.exists() else b"", text))
            reload()  # Under the lock, or a slow reader could put back the routines from before another save.
    except ToolError as error:
        raise UsageError(error.message) from error
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}. Check the path and its permissions.") from error
    return file


def _with_routine(file: Path, name: str, source: str, replaces: str | None) -> str:
    old = _contents(file)
    if name in old.owners and old.definition(old.owners[name]).source not in (source, replaces):
        raise UsageError(
            f"{file} has a version of {name} that this one was not made from, and saving would lose it. "
            "Learn again with those routines loaded, or save this one elsewhere."
        )
    text = _merged(old, RoutineFile(source), name)
    RoutineFile(text, str(file))  # A file that would not load is not written.
    return text


def source_to_save(name: str, source: str, path: str | PathLike[str]) -> str:
    """The source as saving it there would write it, with other names for those that the file has taken."""
    _, staying = _outdated_and_staying(_contents(file_for(name, path)), name)
    return "\n".join(_without_clashes(RoutineFile(source), staying).lines)


def _contents(file: Path) -> RoutineFile:
    return read_file(file) if file.exists() else RoutineFile("")


def _outdated_and_staying(old: RoutineFile, name: str) -> tuple[list[TopStatement], list[TopStatement]]:
    """The helpers and constants that go with the old routine of this name, and all else but that routine."""
    replaced = old.owners.get(name)
    kept_for_others = {
        id(part) for each in old.parts if each.is_routine and each is not replaced for part in old.support(each)
    }
    outdated = [part for part in old.support(replaced) if id(part) not in kept_for_others] if replaced else []
    outdated = [part for part in outdated if not part.is_import]
    return outdated, [part for part in old.parts if part is not replaced and part not in outdated]


def _merged(old: RoutineFile, new: RoutineFile, name: str) -> str:
    replaced = old.owners.get(name)
    outdated, staying = _outdated_and_staying(old, name)
    new = _without_clashes(new, staying)
    defined = {name for part in staying for name in part.defines}
    added = [part for part in new.parts if not defined.issuperset(part.defines)]
    body = "\n\n\n".join(new.text_of(part) for part in added if not part.is_import)

    lines: list[str | None] = list(old.lines)
    for part in [*outdated, *filter(None, [replaced])]:
        lines[part.lines.start : part.lines.stop] = [None] * len(part.lines)
    for part in outdated:
        for at in range(part.lines.stop, len(lines)):
            if lines[at] != "":
                break
            lines[at] = None
    if replaced:
        lines[replaced.lines.start] = body
    if imports := [new.text_of(part) for part in added if part.is_import]:
        place, gap = _place_for_imports(old)
        lines.insert(place, "\n".join(imports) + gap)
    text = "\n".join(line for line in lines if line is not None).strip("\n")
    return f"{text}\n" if replaced else f"{text}\n\n\n{body}\n".lstrip("\n")


def _place_for_imports(file: RoutineFile) -> tuple[int, str]:
    """The line before which new imports go, and the blank lines to put after them."""
    if imports := [part for part in file.parts if part.is_import]:
        return imports[-1].lines.stop, ""
    return (file.parts[0].lines.start if file.parts else len(file.lines)), "\n\n"


def _without_clashes(new: RoutineFile, staying: list[TopStatement]) -> RoutineFile:
    """Rename each import, helper or constant whose name the file's other routines use for something else."""
    theirs = _meanings(staying)
    ours = _meanings(new.parts)
    name = next((name for name in ours if theirs.get(name, ours[name]) != ours[name]), None)
    if name is None:
        return new
    part = new.owners.get(name)
    if part is None and name in PRESET:
        return _without_clashes(RoutineFile("\n".join([f"from datetime import {name}", *new.lines])), staying)
    if part is None or part.is_routine:
        raise UsageError(f"That file has another meaning for the name {name}. Save the routine in a file of its own.")
    free = free_name(name, theirs.keys() | ours.keys())
    return _without_clashes(RoutineFile(_renamed(new, part, name, free)), staying)


def free_name(wanted: str, taken: Container[str]) -> str:
    """That name, or else the first of `name_2`, `name_3` and so on that is not taken."""
    names = chain([wanted], (f"{wanted}_{number}" for number in count(2)))
    return next(name for name in names if name not in taken)


def _meanings(parts: list[TopStatement]) -> dict[str, str]:
    """What each name stands for. A routine, a tool or one of Python's own stands for itself, imported or not."""
    given = {name: f"datetime.{name}" for name in PRESET} | {"Literal": "typing.Literal"}
    meanings = {name: given.get(name, "") for part in parts for name in part.uses}
    for part in parts:
        is_itself = part.is_routine or part.imports_tools
        meanings |= {name: "" if is_itself else part.meaning(name) for name in part.defines}
    return meanings


def _renamed(file: RoutineFile, owner: TopStatement, old: str, new: str) -> str:
    lines = [line.encode() for line in file.lines]  # The tree counts columns in bytes.
    names = [each for each in ast.walk(file.tree) if isinstance(each, ast.Name) and each.id == old]
    for each in sorted(names, key=lambda each: -each.col_offset):
        line = lines[each.lineno - 1]
        lines[each.lineno - 1] = line[: each.col_offset] + new.encode() + line[each.end_col_offset :]
    if isinstance(owner.node, ast.Import | ast.ImportFrom):
        for alias in owner.node.names:
            alias.asname = new if bound_name(alias) == old else alias.asname
        lines[owner.node.lineno - 1 : owner.lines.stop] = [ast.unparse(owner.node).encode()]
    return re.sub(rf"^def {re.escape(old)}\b", f"def {new}", b"\n".join(lines).decode(), flags=re.MULTILINE)


def _encoded_like(before: bytes, text: str) -> bytes:
    """In the encoding of the old content, with its byte-order mark and its line ends."""
    mark, encoding = next((each for each in _ENCODINGS if before.startswith(each[0])), (b"", "utf-8"))
    line_end = "\r\n" if "\r\n" in before.decode(encoding) else "\n"
    return mark + text.replace("\n", line_end).encode(encoding)
