"""Keys of effects: paths of scopes, such as `plan#0/step:price#0/tool:quote#0`."""

from collections.abc import Container


def enclosing(key: str, scopes: Container[str]) -> str:
    """The innermost of these scopes that holds a key, or ""."""
    while key and key not in scopes:
        key = key.rpartition("/")[0]
    return key
