"""What a callable says about itself: its name, its docstring, and a JSON Schema from its type hints."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial, reduce
from inspect import Parameter
from operator import or_
from types import FrameType, SimpleNamespace, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from planrail._decimals import best_form
from planrail._json import dumps, jsonable
from planrail._schema import Schema, resolve, rewrite
from planrail._secrets import error_message
from planrail.errors import UsageError
from planrail.tools.arguments import invalid_arguments, show

if TYPE_CHECKING:
    from pydantic import TypeAdapter


MAX_REPEATED_CHARS = 600
"""A definition that is used more than once is inlined only up to this size."""

_DEFS = "#/$defs/"

_RUN_HINT = re.compile(r"""['"]?(\w+\.)*Run( \| None)?['"]?""")
_OMITTED = object()
"""The default of a key that a `TypedDict` does not require."""

_STYLES: dict[Literal["sphinx", "numpy", "google"], re.Pattern[str]] = {
    "sphinx": re.compile(r"^:(param|parameter|arg|argument|key|keyword|returns?|raises?)\b", re.M),
    "numpy": re.compile(r"^\w[\w ]*\n-{3,}$", re.M),
    "google": re.compile(r"^(\w+ )?(args|arguments|params|parameters|returns|raises|examples?):$", re.M | re.I),
}
_CHINESE_HEADINGS = {"参数": "Args", "返回": "Returns", "返回值": "Returns", "异常": "Raises"}
_CHINESE_HEADING = re.compile(rf"^({'|'.join(_CHINESE_HEADINGS)})[:：]$", re.M)
_FULL_WIDTH_COLON = re.compile(r"^( +\w+(?: ?\([^)\n]*\))?)：", re.M)
_FIRST_SECTION = re.compile(r"\AArgs:\n\S.*", re.S)
_HEADING_AFTER_TEXT = re.compile(r"(?<=\S)\n(?=(Args|Arguments|Parameters|Returns|Raises)(:\n|\n---))")


class Shape(NamedTuple):
    """One type hint. Shapes are shared between tools, so the schema must not be changed in place."""

    adapter: "TypeAdapter[Any]"
    schema: Schema


def _cached(build: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Remember by hint, so that tools made anew for each request cost little."""
    # The text is part of the key because Literal["a", "b"] equals Literal["b", "a"].
    remembered = lru_cache(maxsize=2048)(lambda hint, text: build(hint))

    def look_up(hint: Any) -> Any:
        try:
            hash(hint)
        except TypeError:
            return build(hint)
        return remembered(hint, repr(hint))

    return look_up


def _build_shape(hint: Any) -> Shape:
    from pydantic import TypeAdapter

    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    adapter: TypeAdapter[Any] = TypeAdapter(hint)
    schema = _shorten(adapter.json_schema())
    if description := next((note for note in notes if isinstance(note, str)), None):
        schema["description"] = description
    return Shape(adapter, schema)


def _build_result_schema(hint: Any) -> Schema | None:
    from pydantic import TypeAdapter

    if hint in (Any, None, type(None)):
        return None
    schema = _shorten(TypeAdapter(_portable(hint)).json_schema(mode="serialization"))
    return None if schema in ({}, {"type": "object", "additionalProperties": True}) else schema


def _portable(hint: Any) -> Any:
    """The hint with each `TypedDict` from typing_extensions, the only kind that pydantic takes on Python 3.11."""
    import typing_extensions

    if is_typeddict(hint):
        fields = {name: _portable(each) for name, each in get_type_hints(hint, include_extras=True).items()}
        make: Any = typing_extensions.TypedDict
        return make(hint.__name__, fields, total=hint.__total__)
    parts = tuple(map(_portable, get_args(hint)))
    if parts == get_args(hint):
        return hint
    return reduce(or_, parts) if get_origin(hint) is UnionType else get_origin(hint)[parts if parts[1:] else parts[0]]


shape_of: Callable[[Any], Shape] = _cached(_build_shape)
result_schema: Callable[[Any], Schema | None] = _cached(_build_result_schema)


def _object_schema(properties: dict[str, Schema], required: list[str], extra: Schema | None) -> Schema:
    """Join the parameters' schemas, with the definitions that they still need at the root."""
    definitions: Schema = {}

    def hoist(name: str, schema: Schema) -> Schema:
        own = schema.get("$defs")
        if not own:
            return schema
        clash = any(definitions.get(key, value) != value for key, value in own.items())
        prefix = f"{name}_" if clash else ""

        def rename(node: Schema) -> Schema:
            return {**node, "$ref": node["$ref"].replace(_DEFS, _DEFS + prefix)} if "$ref" in node else node

        renamed = rewrite(schema, rename)
        definitions.update({prefix + key: value for key, value in renamed.pop("$defs").items()})
        return renamed

    joined: Schema = {"type": "object", "properties": {name: hoist(name, s) for name, s in properties.items()}}
    if required:
        joined["required"] = required
    if extra is not None:
        joined["additionalProperties"] = hoist("extra", extra) or True
    if definitions:
        joined["$defs"] = definitions
    return joined


def _with_required_tag(node: Schema, root: Schema) -> Schema:
    """Mark a union's tag as required.

    pydantic calls it optional if it has a default, yet refuses a value without it.
    """
    if not (tag := node.get("discriminator", {}).get("propertyName")):
        return node
    branches = [
        {**branch, "required": list(dict.fromkeys([tag, *resolve(branch, root).get("required", ())]))}
        for branch in node["oneOf"]
    ]
    return {**node, "oneOf": branches}


def _without_noise(node: Schema) -> Schema:
    # A discriminator's mapping points at definitions that may be inlined; the `const` fields say the same.
    noise = ("title", "discriminator", "default") if node.get("default") is None else ("title", "discriminator")
    return {key: value for key, value in node.items() if key not in noise}


def _shorten(schema: Schema) -> Schema:
    schema = rewrite(rewrite(schema, partial(_with_required_tag, root=schema)), _without_noise)
    for name in list(schema.get("$defs", ())):
        text = dumps(schema["$defs"][name])
        reference = dumps(_DEFS + name)
        recursive = reference in text
        if not recursive and (len(text) <= MAX_REPEATED_CHARS or dumps(schema).count(reference) <= 1):
            schema = _inline(schema, name)
    if not schema.get("$defs"):
        schema.pop("$defs", None)
    return schema


def _inline(schema: Schema, name: str) -> Schema:
    """With one definition written out wherever it is used."""
    inlined = rewrite(schema, lambda node: resolve(node, schema) if node.get("$ref") == _DEFS + name else node)
    del inlined["$defs"][name]
    return inlined


class Docstring(NamedTuple):
    description: str
    parameters: Mapping[str, str]


@lru_cache(maxsize=2048)
def parse_docstring(text: str) -> Docstring:
    """Keep what helps a model to choose and call the tool: the prose, notes, and what it returns."""
    tidy = _CHINESE_HEADING.sub(lambda match: _CHINESE_HEADINGS[match[1]] + ":", re.sub(r"(?m)[ \t]+$", "", text))
    style = next((style for style, marker in _STYLES.items() if marker.search(tidy)), None)
    if style is None:  # Most docstrings have no sections, and griffe is slow to import.
        return Docstring(text.strip(), {})

    import griffe

    # Where the heading is the first line, Python has stripped the indentation of its items.
    tidy = _FIRST_SECTION.sub(lambda match: match[0].replace("\n", "\n    "), tidy)
    tidy = _HEADING_AFTER_TEXT.sub("\n\n", _FULL_WIDTH_COLON.sub(r"\1: ", tidy))
    whole_returns = {"returns_multiple_items": False, "returns_named_value": False} if style == "google" else {}
    paragraphs = []
    parameters = {}
    # The leading line break keeps the indentation of a docstring that starts with a heading.
    for section in griffe.Docstring("\n" + tidy).parse(style, warnings=False, **whole_returns):
        kind = section.kind.value
        if kind == "text":
            paragraphs.append(section.value)
        elif kind in ("parameters", "other parameters"):
            parameters.update({item.name: _one_line(item.description) for item in section.value if item.description})
        elif kind == "admonition":
            paragraphs.append(f"{section.title}: {section.value.description}")
        elif kind == "returns" and (returned := " ".join(_returned(item, style) for item in section.value).strip()):
            paragraphs.append(f"Returns: {returned}")
    return Docstring("\n\n".join(filter(None, paragraphs)).strip(), parameters)


def _returned(item: object, style: str) -> str:
    description = _one_line(getattr(item, "description", ""))
    label = getattr(item, "annotation", None)
    # In Google style, whatever stands before a colon is taken for a type, though it may be prose.
    return f"{label}: {description}" if label and style == "google" and " " in str(label) else description


def _one_line(text: str) -> str:
    return " ".join(text.split())


def underlying(fn: Any) -> Any:
    """The callable inside any partials."""
    while isinstance(fn, partial):
        fn = fn.func
    return fn


def name_of(fn: Any) -> str:
    inner = underlying(fn)
    name = getattr(fn, "__name__", None) or getattr(inner, "__name__", None)
    return name or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(inner).__name__).lower()


def docstring_of(fn: Any) -> str:
    inner = underlying(fn)
    if hasattr(inner, "__name__"):
        return inspect.getdoc(inner) or ""
    return inspect.cleandoc(type(inner).__call__.__doc__ or inner.__doc__ or "")


def local_names(fn: Any, frame: FrameType) -> dict[str, Any]:
    """The local classes that postponed hints name. They are out of reach once the defining frame has ended."""
    hints = [hint for hint in getattr(fn, "__annotations__", {}).values() if isinstance(hint, str)]
    if not hints or frame.f_locals is frame.f_globals:
        return {}
    local = frame.f_locals
    names = {name for hint in hints for name in re.findall(r"\w+", hint)}
    return {name: local[name] for name in names if name in local and not inspect.isfunction(local[name])}


def _is_run(hint: Any) -> bool:
    if get_origin(hint) in (Union, UnionType, Annotated):
        return any(map(_is_run, get_args(hint)))
    return getattr(hint, "_injected_into_tools", False) is True


def _function_of(fn: Any) -> Any:
    """The plain function whose module the hints were written in."""
    while (inner := inspect.unwrap(underlying(fn))) is not fn:
        fn = inner
    if inspect.isclass(fn):
        return fn.__init__
    return fn if inspect.isroutine(fn) else inspect.unwrap(type(fn).__call__)


class Signature:
    """The parameters of one tool: describes them as JSON Schema and turns JSON into their Python types."""

    def __init__(self, name: str, fn: Callable[..., Any], scope: Mapping[str, Any]) -> None:
        self._name = name
        self._fn = fn
        self._scope = scope
        try:
            self._signature = inspect.signature(fn)
        except (TypeError, ValueError) as error:
            raise UsageError(f"Cannot read the parameters of the tool '{name}'. Wrap it in a function.") from error
        # What a partial has fixed is the developer's choice, and may be a secret.
        fixed = fn.keywords if isinstance(fn, partial) else {}
        self._parameters = [p for p in self._signature.parameters.values() if p.name not in fixed]
        self._fixed = frozenset(fixed)
        if self._parameters and self._parameters[0].name == "self":
            raise UsageError(f"The tool '{name}' is a method with no object. Pass it from an instance: obj.{name}.")
        self.run_parameter = next((p.name for p in self._parameters if self._wants_run(p.annotation)), None)

    def _resolve(self, hint: Any) -> Any:
        if hint is Parameter.empty:
            return Any
        if type(hint) is type:
            return hint
        # One hint at a time, so that a name imported only for type checking spoils no other.
        holder = SimpleNamespace(__annotations__={"hint": hint})
        module = getattr(_function_of(self._fn), "__globals__", {})
        return get_type_hints(holder, module, dict(self._scope), include_extras=True)["hint"]

    def _wants_run(self, hint: Any) -> bool:
        try:
            return _is_run(self._resolve(hint))
        except (NameError, AttributeError, SyntaxError, TypeError):
            return isinstance(hint, str) and _RUN_HINT.fullmatch(hint) is not None

    @cached_property
    def _expanded(self) -> list[Parameter]:
        """The parameters, with `**kwargs: Unpack[SomeTypedDict]` written out as that dict's keys."""
        last = self._parameters[-1] if self._parameters else None
        if last is None or last.kind is not Parameter.VAR_KEYWORD:
            return self._parameters
        from typing_inspection.typing_objects import is_unpack

        with self._describing(last):
            hint = self._resolve(last.annotation)
            if not is_unpack(get_origin(hint)):
                return self._parameters
            keys = _keys_of(get_args(hint)[0], self._scope)
        return [*self._parameters[:-1], *(key for key in keys if key.name not in self._fixed)]

    @cached_property
    def _offered(self) -> dict[str, Parameter]:
        hidden = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        return {p.name: p for p in self._expanded if p.kind not in hidden and p.name != self.run_parameter}

    @cached_property
    def _shapes(self) -> dict[str, Shape]:
        return {name: self._shape(parameter) for name, parameter in self._offered.items()}

    @cached_property
    def _extra_shape(self) -> Shape | None:
        return next((self._shape(p) for p in self._expanded if p.kind is Parameter.VAR_KEYWORD), None)

    def _shape(self, parameter: Parameter) -> Shape:
        with self._describing(parameter):
            hint = self._resolve(parameter.annotation)
            return shape_of(Annotated[hint, parameter.default] if _is_field(parameter.default) else hint)

    @contextmanager
    def _describing(self, parameter: Parameter) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            advice = (
                "Import or define that name at the top of the module."
                if isinstance(error, NameError)
                else "Use a type that JSON can hold, or fix the value with functools.partial."
            )
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise UsageError(
                f"Cannot describe the parameter '{parameter.name}' of the tool '{self._name}': {cause}. {advice}"
            ) from error

    def schema(self, descriptions: Mapping[str, str]) -> dict[str, Any]:
        properties = {}
        required = []
        for name, parameter in self._offered.items():
            schema = properties[name] = dict(self._shapes[name].schema)
            if name in descriptions:
                schema["description"] = descriptions[name]
            default = parameter.default
            if default is Parameter.empty or (_is_field(default) and default.is_required()):
                required.append(name)
            elif (shown := _shown_default(default)) is not None:
                schema["default"] = shown
        extra = self._extra_shape
        return _object_schema(properties, required, extra.schema if extra else None)

    def returns(self) -> dict[str, Any] | None:
        try:
            return result_schema(self._resolve(self._signature.return_annotation))
        except Exception:  # Any value can be returned, so a hint that has no schema is no fault.
            return None

    def convert(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """JSON arguments as the Python values that the hints ask for."""
        from pydantic import ValidationError

        values = {}
        problems = []
        for name, value in args.items():
            shape = self._shapes.get(name, self._extra_shape)
            if shape is None or name in self._fixed or name == self.run_parameter:
                problems.append(f"there is no argument '{name}'")
                continue
            try:
                values[name] = shape.adapter.validate_json(dumps(value))
            except ValidationError as error:
                for fault in error.errors():
                    path = name + "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in fault["loc"])
                    problems.append(f"'{path}' is {show(fault['input'])}: {fault['msg']}")
            except Exception as error:  # The user's own validator broke.
                problems.append(f"'{name}' could not be checked: {error_message(error)}")
        if problems:
            raise invalid_arguments(self._name, problems)
        return values

    def defaults(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """What the function gets for the parameters that `args` leave out. A bare `object()` stands for no value."""
        defaults = {name: each.default for name, each in self._offered.items() if name not in args}
        return {
            name: default.get_default(call_default_factory=True) if _is_field(default) else default
            for name, default in defaults.items()
            if default is not Parameter.empty and type(default) is not object
        }

    def convert_with_scales(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """As `convert`. A `Decimal` gets the scale that its number was given with."""

        def form_of(name: str) -> Any:
            return best_form(args[name], lambda value: self.convert({name: value}))

        return self.convert({name: form_of(name) for name in args})

    def bind(self, values: dict[str, Any], run: object) -> "partial[Any]":
        """The call, ready to be made."""
        keywords = {**values, self.run_parameter: run} if self.run_parameter else dict(values)
        positional = []
        for parameter in self._parameters:
            if parameter.name not in keywords and _is_field(parameter.default):
                keywords[parameter.name] = parameter.default.get_default(call_default_factory=True)
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(keywords.pop(parameter.name, parameter.default))
        return partial(self._fn, *positional, **keywords)


def _keys_of(typed_dict: Any, scope: Mapping[str, Any]) -> Iterator[Parameter]:
    from typing_inspection.introspection import AnnotationSource, inspect_annotation

    typed_dict = get_origin(typed_dict) or typed_dict
    for name, hint in get_type_hints(typed_dict, None, dict(scope), include_extras=True).items():
        bare, qualifiers, notes = inspect_annotation(hint, annotation_source=AnnotationSource.TYPED_DICT)
        # Under postponed annotations, `__required_keys__` does not see `Required` and `NotRequired`.
        required = "required" in qualifiers or (
            name in typed_dict.__required_keys__ and "not_required" not in qualifiers
        )
        annotation = Annotated[(bare, *notes)] if notes else bare
        yield Parameter(
            name, Parameter.KEYWORD_ONLY, annotation=annotation, default=Parameter.empty if required else _OMITTED
        )


def _is_field(default: Any) -> bool:
    """Whether a default is pydantic's `Field(...)`, told without importing it."""
    return type(default).__name__ == "FieldInfo"


def _shown_default(default: Any) -> Any:
    if _is_field(default):
        default = None if default.default_factory else default.default
    return None if type(default) is object else jsonable(default)
