"""The entry point by which torchrun finds the backend. torch loads it while it is itself being
imported, so the backend is imported only when it is chosen."""

from collections.abc import Callable
from typing import Any


def _create(parameters: Any) -> Any:
    from ._rendezvous import Handler

    return Handler(parameters)


def backend() -> Callable[[Any], Any]:
    return _create
