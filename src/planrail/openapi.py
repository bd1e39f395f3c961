"""The operations of an OpenAPI 3 document, as tools."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from planrail._json import as_text, dumps, json_problem, jsonable
from planrail._schema import Schema, alternatives, inline, resolve, rewrite, types_of
from planrail._secrets import MAX_ERROR_CHARS, Secrets
from planrail._text import clip, decode, read_text
from planrail._threads import in_thread
from planrail.errors import ToolError, UsageError
from planrail.messages import Image
from planrail.tools import Tool, idempotency_key, tool
from planrail.tools.calling import as_tool_error
from planrail.tools.cookies import OwnCookies
from planrail.tools.definition import ToolOptions
from planrail.tools.registry import Selection

__all__ = ["OpenAPI"]

MAX_DOCUMENT_BYTES = 50_000_000

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_CLIENTS_HEADERS = ("accept", "authorization", "content-type", "cookie", "host")
_IDEMPOTENCY_HEADER = "idempotency-key"
_FORM = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_YAML_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(0|[1-9][0-9]*|(?=\.[0-9]))(\.[0-9]*)?([eE][-+]?[0-9]+)?",
    "merge": "<<",
}
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class OpenAPI:
    """An HTTP API as tools, one for each operation. A GET is a read, and every other method is a write.

    ```python
    client = httpx2.AsyncClient(base_url="https://shop.example.com", headers={"Authorization": f"Bearer {key}"})
    agent = Agent("qwen:qwen-plus", tools=[OpenAPI("shop.yaml", client=client, exclude=["delete_*"])])
    ```

    Args:
        document: The document as a dict, or its file, or a URL that `client` fetches. JSON or YAML.
        client: A client of httpx2 or httpx, async or not. It brings the auth, and its `base_url` replaces `servers`.
            A cookie that the service sets goes back only for the same user or, with no user, the same session or run.
        include, exclude: Names or patterns, such as `get_*`, of the tools.
        prefix: Put before each tool's name, against clashes.
        overrides: Options of `tool` by name or pattern, such as `{"search_orders": {"effect": "read"}}`.
    """

    def __init__(
        self,
        document: Mapping[str, Any] | str | PathLike[str],
        *,
        client: Any,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] = (),
        prefix: str = "",
        overrides: Mapping[str, ToolOptions] | None = None,
    ) -> None:
        if not all(hasattr(client, name) for name in ("request", "base_url", "cookies")):
            raise UsageError(f"A {type(client).__name__} is not an HTTP client. Give client=httpx2.AsyncClient(...).")
        self._document = document
        self._client = client
        self._prefix = prefix
        self._cookies = OwnCookies(client)
        self._is_async = inspect.iscoroutinefunction(client.request)
        self._selection = Selection(include, exclude, overrides)
        self._tools: list[Tool] | None = None

    async def list_tools(self) -> list[Tool]:
        """The operations that pass the filters. The document is read once."""
        if self._tools is None:
            document, location = await self._load()
            try:
                self._tools = list(self._build(document, location))
            except (AttributeError, KeyError, TypeError) as error:
                problem = f"{type(error).__name__}: {error}"
                raise UsageError(f"The OpenAPI document is malformed ({problem}). Run a validator on it.") from error
        return list(self._tools)

    async def _load(self) -> tuple[Schema, str]:
        """The document, and its URL if it has one."""
        given = self._document
        location = ""
        if isinstance(given, Mapping):
            document: Any = dict(given)
        elif isinstance(given, str) and given.startswith(("http://", "https://")):
            document = _parse(await self._fetch(given), "The OpenAPI document")
            location = given
        else:
            document = _parse(read_text(fspath(given), max_bytes=MAX_DOCUMENT_BYTES), fspath(given))
        if not isinstance(document, dict) or not str(document.get("openapi")).startswith("3."):
            raise UsageError(
                "This is not an OpenAPI 3 document: it lacks 'openapi: 3.x'. Convert a Swagger 2 one first."
            )
        return document, location

    async def _fetch(self, url: str) -> str:
        try:
            response, error = await in_thread(lambda: self._client.get(url), "openapi")
            if error is not None:
                raise error
            response = await response if self._is_async else response
            response.raise_for_status()
        except Exception as error:
            raise UsageError(f"Cannot fetch the OpenAPI document. {as_tool_error(error).message}") from None
        return decode(response.content)

    def _build(self, document: Schema, location: str) -> Iterator[Tool]:
        found = [
            (method, path, item)
            for path, entry in (document.get("paths") or {}).items()
            for item in [resolve(entry, document)]
            for method in _METHODS
            if method in item
        ]
        names = _names([(method, path, item[method]) for method, path, item in found])
        self._selection.check("The OpenAPI document", names)
        for name, (method, path, item) in zip(names, found, strict=True):
            if not self._selection.keeps(name):
                continue
            details = item[method]
            servers = details.get("servers") or item.get("servers") or document.get("servers") or [{"url": ""}]
            siblings = [other for verb, other, _ in found if verb == method and other != path]
            operation = _Operation(method, self._base_url(servers[0], location), path, siblings)
            operation.add_parameters(
                [*item.get("parameters", ()), *details.get("parameters", ())], document, self._client
            )
            if not operation.add_body(resolve(details.get("requestBody"), document), document):
                continue
            about = dict.fromkeys(filter(None, [details.get("summary"), details.get("description")]))
            options: ToolOptions = {
                "name": self._prefix + name,
                "description": "\n".join(map(str, about)) or f"{method.upper()} {path}",
                "effect": "read" if method == "get" else "write",
                "parameters": {"properties": operation.properties, "required": operation.required},
                "returns": _result_schema(details, document),
                "group": str((details.get("tags") or [document.get("info", {}).get("title", "api")])[0]),
            }
            yield tool(self._sender(operation), **self._selection.options(name, options))

    def _base_url(self, server: Schema, location: str) -> str:
        variables = server.get("variables") or {}
        url = _PLACEHOLDER.sub(lambda match: str(variables[match[1]]["default"]), server["url"])
        own = self._client.base_url
        if own.host:  # The client adds its base URL. Where that has no path, the server's is still needed.
            return (
                "" if own.path.strip("/") else "/".join(["", *filter(None, urlsplit(url).path.split("/"))]).rstrip("/")
            )
        url = urljoin(location, url or "/")
        if not urlsplit(url).netloc:
            raise UsageError("The OpenAPI document names no server. Give the client a base_url.")
        return url.rstrip("/")

    def _sender(self, operation: "_Operation") -> Callable[..., Any]:
        async def send_async(**args: Any) -> Any:
            with self._cookies.client() as client:
                return _value_of(await client.request(**operation.request(args, client)), client)

        def send(**args: Any) -> Any:
            with self._cookies.client() as client:
                return _value_of(client.request(**operation.request(args, client)), client)

        return send_async if self._is_async else send


@dataclass(frozen=True)
class _Place:
    """Where one argument goes in a request."""

    location: str
    """`path`, `query` or `header`; `field` for one field of the body, or `body` for all of it."""
    name: str
    style: str = ""
    explode: bool = True


class _Operation:
    """One method of one path: its arguments as a flat schema, and the request that they make."""

    def __init__(self, method: str, base_url: str, path: str, siblings: Sequence[str]) -> None:
        self._siblings = siblings
        self._method = method.upper()
        self._base_url = base_url
        self._path = path
        self.properties: dict[str, Schema] = {}
        self.required: list[str] = []
        self._places: dict[str, _Place] = {}
        self._media_type = ""
        self._needs_body = self._takes_idempotency_key = False

    def add_parameters(self, parameters: Sequence[Any], document: Schema, client: Any) -> None:
        """Add the declared parameters, except credentials and what the client sets: a model must not replace those."""
        schemes = [
            resolve(each, document) for each in document.get("components", {}).get("securitySchemes", {}).values()
        ]
        hidden = {(each.get("in"), each.get("name", "").lower()) for each in schemes}
        hidden |= {("header", name.lower()) for name in (*_CLIENTS_HEADERS, *client.headers)}
        hidden |= {("query", name.lower()) for name in client.params}
        declared = {(each.get("in"), each.get("name")): each for each in (resolve(p, document) for p in parameters)}
        for name in _PLACEHOLDER.findall(self._path):
            declared.setdefault(("path", name), {"schema": {"type": "string"}})
        for (location, name), parameter in declared.items():
            if not name or location == "cookie":
                continue
            if location not in ("path", "query", "header"):
                raise UsageError(
                    f"In the OpenAPI document, the parameter {name!r} of {self._path} has 'in: {location}'. "
                    "Write path, query, header or cookie, or leave the operation out with exclude=."
                )
            if (location, name.lower()) in hidden:
                continue
            if (location, name.lower()) == ("header", _IDEMPOTENCY_HEADER):
                self._takes_idempotency_key = True
                continue
            content = parameter.get("content")
            schema = _json_schema((next(iter(content.values())) if content else parameter).get("schema"), document)
            if "description" in parameter:
                schema["description"] = parameter["description"]
            style = "json" if content else parameter.get("style", "form")
            place = _Place(location, name, style, parameter.get("explode", style in ("form", "deepObject")))
            self._add(place, schema, required=location == "path" or bool(parameter.get("required")))

    def add_body(self, body: Schema, document: Schema) -> bool:
        """False if the operation needs a body that a model cannot write, such as a file."""
        content = body.get("content") or {}
        writable = sorted(filter(_is_writable, content), key=lambda kind: "json" not in kind)
        if not writable:
            return not (content and body.get("required"))
        self._media_type = writable[0]
        self._needs_body = bool(body.get("required"))
        schema = _json_schema((content[writable[0]] or {}).get("schema"), document)
        fields = schema.get("properties") or {}
        required = schema.get("required") or ()
        if self._media_type == _MULTIPART:
            fields = {name: each for name, each in fields.items() if not _is_file(each)}
            if not fields or set(required) - fields.keys():
                return False
        is_plain = fields and not any(map(schema.get, ("additionalProperties", "anyOf", "oneOf", "allOf")))
        if is_plain:
            for name, each in fields.items():
                self._add(_Place("field", name), each, required=self._needs_body and name in required)
        else:
            self._add(_Place("body", "body"), schema, required=self._needs_body)
        return True

    def _add(self, place: _Place, schema: Schema, *, required: bool) -> None:
        name = place.name
        while name in self.properties:  # A path and a body may both have an `id`.
            name = f"{'body' if place.location == 'field' else place.location}_{name}"
        self.properties[name] = schema
        self._places[name] = place
        if required:
            self.required.append(name)

    def request(self, args: Mapping[str, Any], client: Any) -> dict[str, Any]:
        """The keyword arguments of the client's `request`."""
        segments = {}
        headers = {}
        query = []
        body: Any = {} if self._needs_body else None
        for name, value in args.items():
            place = self._places[name]
            if place.location == "body":
                body = value
            elif place.location == "field":
                body = {**(body or {}), place.name: value}
            elif place.location == "path":
                segments[place.name] = _segment(name, value)
            elif value is not None and place.location == "header":
                headers[place.name] = _text(value)
            elif value is not None:
                query += _query_pairs(place, value)
        if self._takes_idempotency_key:
            headers[_IDEMPOTENCY_HEADER] = idempotency_key()
        # An object's keys are the model's to choose, and must not replace what the client sets.
        params = [pair for pair in query if pair[0] not in client.params]
        url = self._base_url + self._filled_path(segments)
        request = {"method": self._method, "url": url, "params": params or None, "headers": headers}
        if body is None:
            return request
        if self._media_type in (_FORM, _MULTIPART):
            fields = {
                name: [_scalar(each) for each in _items(value)] for name, value in body.items() if value is not None
            }
            parts = [(name, (None, each)) for name, values in fields.items() for each in values]
            return request | ({"data": fields} if self._media_type == _FORM else {"files": parts})
        is_json = not self._media_type.startswith("text/")
        headers["content-type"] = "application/json" if "*" in self._media_type else self._media_type
        return request | {"content": (dumps(body) if is_json else as_text(body)).encode()}

    def _filled_path(self, segments: Mapping[str, str]) -> str:
        """The path with its placeholders filled in.

        Some servers decode a slash before they route, which must not lead to an operation that was left out.
        """
        path = _PLACEHOLDER.sub(lambda match: segments[match[1]], self._path)
        for other in self._siblings if "%2F" in path else ():
            if re.fullmatch("[^/]+".join(map(re.escape, _PLACEHOLDER.split(other)[::2])), unquote(path)):
                raise ToolError(f"With that slash the path would be {other}. Leave it out.", code="invalid_arguments")
        return path


def _parse(text: str, name: str) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """OpenAPI is YAML 1.2. PyYAML's 1.1 would read the country `NO` as false and `12:30` as 750."""

    Loader.yaml_implicit_resolvers = {}
    for tag, pattern in _YAML_SCALARS.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"), None)
    try:
        return json.loads(text) if text.lstrip().startswith("{") else yaml.load(text, Loader)
    except json.JSONDecodeError as error:
        problem = f"in line {error.lineno}, column {error.colno}, {json_problem(error)}"
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        problem = clip(" ".join(str(error).replace('"<unicode string>", ', "").split()), 300)
    raise UsageError(f"{name} is neither JSON nor YAML: {problem}. Mend it there.")


def _names(operations: Sequence[tuple[str, str, Schema]]) -> list[str]:
    """Each `operationId`, less the path and method that FastAPI appends to it."""
    short = []
    whole = []
    for method, path, details in operations:
        name = str(details.get("operationId") or f"{method} {path}")
        short.append(name.removesuffix(re.sub(r"\W", "_", path) + f"_{method}") or name)
        whole.append(f"{short[-1]} {method} {path}")
    counts = Counter(short)
    names = []
    for name, longer in zip(short, whole, strict=True):
        names.append(re.sub(r"[^\w-]+", "_", name if counts[name] == 1 else longer).strip("_"))
    return names


def _json_schema(schema: Any, document: Schema, *, hide: str = "readOnly") -> Schema:
    """A self-contained JSON Schema. OpenAPI 3.0 has its own words for null and for exclusive bounds."""

    def convert(node: Schema) -> Schema:
        node = {key: value for key, value in node.items() if key not in ("title", "discriminator", "xml")}
        if node.pop("nullable", False) and "type" in node:
            node["type"] = [*types_of(node), "null"]
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
                node[exclusive] = node.pop(bound)
        if isinstance(fields := node.get("properties"), dict):
            left_out = {name for name, each in fields.items() if isinstance(each, dict) and each.get(hide)}
            node["properties"] = {name: each for name, each in fields.items() if name not in left_out}
            if isinstance(node.get("required"), list):
                node["required"] = [name for name in node["required"] if name not in left_out]
        return node

    converted: Schema = jsonable(rewrite(inline(schema if isinstance(schema, dict) else {}, document), convert))
    return converted


def _result_schema(details: Schema, document: Schema) -> Schema | None:
    for status, response in (details.get("responses") or {}).items():
        for kind, content in (resolve(response, document).get("content") or {}).items():
            if str(status).startswith("2") and "json" in kind:
                return _json_schema((content or {}).get("schema"), document, hide="writeOnly") or None
    return None


def _is_writable(media_type: str) -> bool:
    return "json" in media_type or media_type.startswith("text/") or media_type in (_FORM, _MULTIPART, "*/*")


def _is_file(schema: Any) -> bool:
    nodes = [inner for each in alternatives(schema, {}) for inner in (each, *alternatives(each.get("items"), {}))]
    return any(each.get("format") == "binary" or "contentMediaType" in each for each in nodes)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _scalar(value: Any) -> str:
    return dumps(value) if isinstance(value, dict | list) else as_text(value)


def _text(value: Any, separator: str = ",") -> str:
    items = [each for pair in value.items() for each in pair] if isinstance(value, dict) else _items(value)
    return separator.join(map(_scalar, items))


def _segment(name: str, value: Any) -> str:
    """A value, escaped as one segment of a path. `.` and `..` are refused."""
    text = _text(value)
    if not text or {".", ".."} & set(re.split(r"[/\\]", text)):
        raise ToolError(f"'{name}' is {text!r}, which cannot be part of a URL's path.", code="invalid_arguments")
    return quote(text, safe=",")


def _query_pairs(place: _Place, value: Any) -> list[tuple[str, str]]:
    if place.style == "json":
        return [(place.name, dumps(value))]
    if not place.explode:
        return [(place.name, _text(value, _SEPARATORS.get(place.style, ",")))]
    if not isinstance(value, dict):
        return [(place.name, _scalar(each)) for each in _items(value)]
    return [
        (f"{place.name}[{key}]" if place.style == "deepObject" else key, _scalar(each))
        for key, item in value.items()
        for each in _items(item)
        if each is not None
    ]


def _value_of(response: Any, client: Any) -> Any:
    """A service may echo the client's key, in a refusal or in a result."""
    signed_in = ("authorization", response.request.headers.get("authorization", ""))
    secrets = Secrets([*client.headers.items(), *client.params.multi_items(), signed_in])
    return secrets.from_result(_read_response(response, secrets))


def _read_response(response: Any, secrets: Secrets) -> Any:
    status = response.status_code
    kind = response.headers.get("content-type", "").partition(";")[0].lower()
    if status == 303 and response.request.method != "GET":  # "See other" is how some services say that it is done.
        return {"status": status, "location": response.headers.get("location")}
    try:
        response.raise_for_status()
    except Exception as error:
        failure = as_tool_error(error)
        # The client's message only links to the status code's meaning. The body says what to correct.
        body = secrets.from_result(response.text)
        failure.message = clip(f"HTTP {status} {response.reason_phrase}. {body}".strip(), MAX_ERROR_CHARS)
        failure.args = (failure.message,)
        raise failure from error
    if not response.content:
        return {"status": status}
    with suppress(ValueError, RecursionError):
        if "json" in kind:
            return response.json()
        if kind.startswith("image/"):
            return Image.from_bytes(response.content)
    if not kind or kind.startswith("text/") or any(word in kind for word in ("json", "xml", "yaml")):
        return response.text
    return f"[{kind}, {len(response.content):,} bytes, not shown]"
