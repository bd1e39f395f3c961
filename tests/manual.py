"""Takes the examples from the manual's pages, so that a test runs what a reader sees."""

import ast
import asyncio
import inspect
import os
import re
import shlex
import sysconfig
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PATH = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
"""Where a shell finds `planrail`, even if the tests' environment is not activated."""

_BLOCK = re.compile(r"^(?:([^\n]*)\n\n)?```(\w+)\n(.*?)^(?=```$)", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"`([\w/]+\.(?:py|jsonl?|toml|md))`")


class Block(NamedTuple):
    lead: str
    """The line of prose before it."""
    language: str
    text: str

    def save(self):
        """Adds the block to the file that its lead names last."""
        path = Path(_FILE_NAME.findall(self.lead)[-1])
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(self.text)

    def run(self, names):
        """Runs Python, which may `await` at its top level."""
        if inspect.iscoroutine(pending := eval(self.compiled(), names)):
            asyncio.run(pending)

    def compiled(self):
        return compile(self.text, "<manual>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)

    def commands(self):
        """The words of each command. In a `console` block, the lines with no `$` are output."""
        lines = (
            re.findall(r"^\$ (.*)", self.text, re.MULTILINE) if self.language == "console" else self.text.split("\n")
        )
        return [words for line in lines if (words := shlex.split(line.removesuffix("&"), comments=True))]

    def replacing(self, changes):
        """With a test's own addresses and ids in place of the page's."""
        text = self.text
        for shown, actual in changes.items():
            assert shown in text, f"The page no longer has {shown}"  # Or the test would call the page's own address.
            text = text.replace(shown, actual)
        return self._replace(text=text)


def blocks(page, *languages):
    """A page's blocks in these languages, or all of them. Unpack the list, so that a new block is not left untested."""
    found = map(Block._make, _BLOCK.findall((DOCS / page).read_text("utf-8")))
    return [block for block in found if not languages or block.language in languages]
