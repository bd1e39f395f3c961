"""Puts a routine into a file, and leaves the rest of that file as people wrote it."""

import ast
import codecs
import os
import re
import shutil
from os import PathLike
from pathlib import Path

from planrail.errors import UsageError
from planrail.routines.library import files_at, read_file
from planrail.routines.parsing import Part, RoutineFile


def file_for(name: str, path: str | PathLike[str]) -> Path:
    """Where a routine goes: that file or, in a folder, the one that has it already or a new one of its name."""
    path = Path(path)
    if path.suffix == ".py" and not path.is_dir():
        return path
    if path.suffix and not path.is_dir():
        raise UsageError(f"{path} cannot hold routines. Give a .py file, or a folder.")
    holders = (file for file in files_at(path) if name in read_file(file).owners) if path.exists() else iter(())
    return next(holders, path / f"{name}.py")


def save_routine(name: str, source: str, path: str | PathLike[str], replaces: str | None) -> Path:
    """`replaces` is the version that `source` was made from. No other is overwritten."""
    file = file_for(name, path)
    old = read_file(file) if file.exists() else RoutineFile("")
    if any(each.name == name and each.source not in (source, replaces) for each in old.definitions()):
        raise UsageError(
            f"{file} has a version of {name} that this one was not made from, and saving would lose it. "
            "Learn again with those routines loaded, or save this one elsewhere."
        )
    text = _merged(old, RoutineFile(source), name)
    RoutineFile(text, str(file)).definitions()  # A file that would not load is not written.
    try:
        _replace(file, text)
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}. Check the path and its permissions.") from error
    return file


def _merged(old: RoutineFile, new: RoutineFile, name: str) -> str:
    replaced = old.owners.get(name)
    kept_for_others = {
        id(part) for each in old.parts if each.is_routine and each is not replaced for part in old.support(each)
    }
    outdated = [part for part in old.support(replaced) if id(part) not in kept_for_others] if replaced else []
    outdated = [part for part in outdated if not part.is_import]
    staying = {each: part for each, part in old.owners.items() if part is not replaced and part not in outdated}
    new = _without_clashes(new, staying)
    added = [part for part in new.parts if not any(_is_same(part, each) for each in staying.values())]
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


def _is_same(one: Part, other: Part) -> bool:
    return ast.dump(one.node) == ast.dump(other.node)


def _without_clashes(new: RoutineFile, staying: dict[str, Part]) -> RoutineFile:
    """Rename each helper or constant whose name other routines use for something else."""
    for part in new.parts:
        name = part.defines[0]
        if part.is_import or part.is_routine or name not in staying or _is_same(part, staying[name]):
            continue
        taken = staying.keys() | new.owners.keys()
        free = next(f"{name}_{number}" for number in range(2, len(taken) + 3) if f"{name}_{number}" not in taken)
        return _without_clashes(RoutineFile(_renamed(new, name, free)), staying)
    return new


def _renamed(file: RoutineFile, old: str, new: str) -> str:
    lines = [line.encode() for line in file.lines]  # The tree counts columns in bytes.
    names = [each for each in ast.walk(file.tree) if isinstance(each, ast.Name) and each.id == old]
    for each in sorted(names, key=lambda each: -each.col_offset):
        line = lines[each.lineno - 1]
        lines[each.lineno - 1] = line[: each.col_offset] + new.encode() + line[each.end_col_offset :]
    return re.sub(rf"^def {re.escape(old)}\b", f"def {new}", b"\n".join(lines).decode(), flags=re.MULTILINE)


def _replace(file: Path, text: str) -> None:
    """In one step, so that a crash leaves the old file or the new. Its line ends and its mark stay."""
    file = file.resolve()
    before = file.read_bytes() if file.exists() else b""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    encoding = "utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8"
    try:
        draft.write_text(text, encoding=encoding, newline="\r\n" if b"\r\n" in before else "\n")
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
