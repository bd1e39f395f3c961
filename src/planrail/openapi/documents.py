"""Reads the text of an OpenAPI document, and names its operations."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from planrail._json import json_problem
from planrail._schema import Schema
from planrail._text import clip
from planrail.errors import UsageError

_YAML_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(0|[1-9][0-9]*|(?=\.[0-9]))(\.[0-9]*)?([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


def parse_document(text: str, name: str) -> Any:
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


def operation_names(operations: Sequence[tuple[str, str, Schema]]) -> list[str]:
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


def is_set(value: Any) -> bool:
    """A flag of the document, which some generators write as "true" or "false"."""
    return str(value).lower() == "true"
