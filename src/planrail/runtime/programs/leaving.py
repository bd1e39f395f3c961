"""A program's value as the run takes it."""

from typing import Any

from planrail.runtime.scope import Scope
from planrail.sandbox.interpreter import plain, plain_with_scales


def as_data(scope: Scope, value: Any) -> Any:
    """An older run's decimals lost their scale, and its stored calls and approvals must still match."""
    return plain_with_scales(value) if scope.started.key_scheme >= 3 else plain(value)
