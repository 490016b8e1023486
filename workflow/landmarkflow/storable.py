"""The classes allowed in stored files. Kept apart from `storage` so that planning never imports pandas."""

from typing import TypeVar

T = TypeVar("T")

CLASSES: dict[str, type] = {}


def storable(cls: type[T]) -> type[T]:
    """Allow a dataclass in stored files. In a saved model, its name and fields are part of the format."""
    CLASSES[cls.__name__] = cls
    return cls
