"""The classes allowed in the cache's files."""

from typing import TypeVar

T = TypeVar("T")

CLASSES: dict[str, type] = {}


def storable(cls: type[T]) -> type[T]:
    """Allow a dataclass in the cache, which is disposable. A saved model has forms of its own."""
    CLASSES[cls.__name__] = cls
    return cls
