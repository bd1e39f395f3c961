"""YAML as people mean it: only JSON's numbers, booleans and null are special, and `{{x}}` needs no quotes."""

import math
import re
from typing import Any

import yaml

from planrail._json import as_text
from planrail.plans import Spelled

MAX_DEPTH = 40
MAX_EXPANDED_SIZE = 2_000_000

Location = tuple[str | int, ...]

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE][-+][0-9]+)?")
_INLINE_TEXT = re.compile(r"(?:\{\{[^{}\n]*\}\}|[^,\[\]{}\n#:\0]|:(?=[^\s\0]))+")
_ESCAPED_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_FENCED = re.compile(r"(\s*)```\w*(\n.*\n)```\s*", re.DOTALL)
_REORDERS_TEXT = re.compile(r"[\u202a-\u202e\u2066-\u2069]")
_PLAIN = "tag:planrail,plain"
_TEXT = "tag:yaml.org,2002:str"


class YamlProblem(Exception):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def read_yaml(text: str) -> tuple[Any, dict[Location, int]]:
    """The JSON values in a YAML or JSON text, and the line at which each stands."""
    if fenced := _FENCED.fullmatch(text):  # As copied from a chat. The lines keep their numbers.
        text = fenced[1] + fenced[2]
    if text.lstrip().startswith(("{", "[")):
        # JSON may be indented with tabs, and may hold characters that YAML wants escaped.
        text = _ESCAPED_IN_YAML.sub(_escape, text.replace("\t", " "))
    try:
        root = _Loader(text).get_single_node()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from error
    except yaml.reader.ReaderError as error:
        raise YamlProblem(
            "there is a control character. Remove it.", text.count("\n", 0, error.position) + 1
        ) from error
    builder = _Builder(text)
    return (builder.value(root, ()) if root else None), builder.lines


def write_yaml(data: Any) -> str:
    """YAML that `read_yaml`, and any other reader, reads back as the same values."""
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)
    return _REORDERS_TEXT.sub(_escape, text)


def _escape(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"


def read_scalar(text: str) -> Any:
    """What an unquoted value means. `no`, `010`, `10:30` and `2026-01-05` are all text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if number := _NUMBER.fullmatch(text):
        value = float(text) if number[1] else int(text)
        return value if math.isfinite(value) else text
    return text


def with_spelling(value: Any, text: str) -> Any:
    """The value, which remembers its text if it is a number that would be written another way."""
    if not isinstance(value, float) or as_text(value) == text:
        return value
    spelled = Spelled(value)
    spelled.text = text
    return spelled


def _explain(error: yaml.MarkedYAMLError, text: str) -> YamlProblem:
    # What was never closed is best found where it was opened.
    unclosed = error.context_mark and re.search("quoted scalar|simple key", error.context or "")
    ran_out = error.context_mark and "stream end" in (error.problem or "")
    mark = error.context_mark if unclosed or ran_out else error.problem_mark
    line = mark.line + 1 if mark else 1
    if "'\\t'" in (error.problem or ""):
        return YamlProblem("there is a tab. Use spaces.", line)
    opened = error.context_mark.line + 1 if error.context_mark and "flow" in (error.context or "") else line
    advice = "Check the indentation, and put quotes around text that holds ': ' or starts with a symbol."
    if "escape" in (error.problem or ""):
        advice = "Use single quotes around text that holds a backslash."
    elif comment := re.search(r"^[ \t]*(?://|/\*)", text, re.MULTILINE):
        line = text.count("\n", 0, comment.start()) + 1
        advice = "Start a comment with '#'."
    elif opened != line:
        advice = f"Check the commas and the bracket that opens on line {opened}."
    elif re.search(r"^[^:\n]*：", text.split("\n")[min(line - 1, text.count("\n"))]):
        advice = "Write ': ' after a name, not the full-width '：'."
    elif odd := re.search("[\xa0\u3000]", text):
        line = text.count("\n", 0, odd.start()) + 1
        advice = "Retype its no-break or full-width spaces as plain ones."
    return YamlProblem(f"this is not valid YAML or JSON ({error.problem}). {advice}", line)


class _Loader(yaml.BaseLoader):
    """PyYAML's parser, changed to take unquoted references and to leave scalars as text."""

    depth = 0

    def fetch_flow_mapping_start(self) -> None:
        if self.prefix(2) == "{{":
            self.fetch_plain()
        else:
            super().fetch_flow_mapping_start()

    def scan_plain(self) -> Any:
        found = _INLINE_TEXT.match(self.buffer, self.pointer) if self.flow_level else None
        if not found or "{{" not in found[0]:
            return super().scan_plain()
        start = self.get_mark()
        self.forward(len(found[0]))
        return yaml.ScalarToken(found[0].rstrip(), True, start, self.get_mark())

    def scan_flow_scalar(self, style: Any) -> Any:
        try:
            return super().scan_flow_scalar(style)
        except (ValueError, OverflowError) as error:
            raise YamlProblem("an escape names no character. Use single quotes.", self.line + 1) from error

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return _PLAIN if kind is yaml.ScalarNode and implicit[0] else _TEXT

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise YamlProblem(f"values nest more than {MAX_DEPTH} deep. Flatten them.", self.line + 1)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Builder:
    """Turns YAML nodes into JSON values, and notes the line of each."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines: dict[Location, int] = {}
        self.size = 0

    def value(self, node: yaml.Node, location: Location) -> Any:
        line = node.start_mark.line + 1
        self.lines.setdefault(location, line)
        self.size += 10 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if self.size > MAX_EXPANDED_SIZE or len(location) > MAX_DEPTH:
            raise YamlProblem("the values, with their aliases (*name) written out, are too many. Use fewer.", line)
        if node.tag not in (_PLAIN, _TEXT):
            raise YamlProblem("a tag (!name) means nothing in a plan. Remove it, or put the text in quotes.", line)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        if node.tag != _PLAIN:
            return _join_surrogates(node.value)
        if re.match(r" +#\d", self.text[node.end_mark.index : node.end_mark.index + 20]):
            raise YamlProblem("'#' starts a comment here, which would cut the text short. Put it in quotes.", line)
        return with_spelling(read_scalar(node.value), node.value)

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise YamlProblem("a name must be text. Put quotes around it.", line)
            name = _join_surrogates(key.value)
            if name in own:
                first = self.lines[(*location, name)]
                raise YamlProblem(f"'{name}' is given twice, first on line {first}. Remove one.", line)
            self.lines[(*location, name)] = line
            built = self.value(value, (*location, name))
            if name == "<<" and key.tag == _PLAIN and isinstance(built, dict):
                merged |= built
            else:
                own[name] = built
        return merged | own


def _join_surrogates(text: str) -> str:
    """JSON writes an emoji as two escapes, which YAML reads as two halves."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    needs_escapes = re.search("[\x85\u2028\u2029\t]", text) or _REORDERS_TEXT.search(text)
    if needs_escapes or ("\n" not in text and ("{{" in text or read_scalar(text) != text)):
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar(_TEXT, text, style=style)


_Dumper.add_representer(str, _represent_text)
