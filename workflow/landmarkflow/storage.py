"""Frozen dataclasses on disk: one .npz file of arrays plus a JSON description, never a pickle."""

import json
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.storable import CLASSES

_POOLED_BYTES = 2**17  # smaller arrays share one member of the file, since each member is slow to open


def save(value: object, path: Path) -> None:
    writer = _Writer()
    description = json.dumps(writer.encode(value)).encode()
    node: dict[str, Any] = {
        "description": np.frombuffer(description, np.uint8),
        "pool": np.frombuffer(writer.pool, np.uint8),
    }
    with path.open("wb") as file:
        np.savez(file, **writer.arrays | node)


def load(path: Path) -> Any:
    """Sequences come back as tuples."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return _Reader(arrays).decode(json.loads(arrays["description"].tobytes()))


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self.pool = bytearray()
        self.written: dict[int, int] = {}  # each object's number, by its identity, so that shared ones stay shared

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, tuple | list):
            return [self.encode(item) for item in value]
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, pd.DataFrame):
            return {"table": {name: self._array(value[name].to_numpy()) for name in value}}
        if CLASSES.get(type(value).__name__) is not type(value) or not is_dataclass(value):
            raise TypeError(f"{type(value).__name__} is not storable")
        if id(value) in self.written:
            return {"same": self.written[id(value)]}
        stored = {part.name: self.encode(getattr(value, part.name)) for part in fields(value)}
        self.written[id(value)] = len(self.written)
        return {"class": type(value).__name__, "fields": stored}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype == object:
            return {"objects": array.tolist()}
        if array.nbytes > _POOLED_BYTES:
            self.arrays[name := f"array{len(self.arrays)}"] = array
            return {"array": name}
        offset = len(self.pool)
        self.pool += array.tobytes()
        return {"pooled": [offset, array.dtype.str, array.shape]}


@dataclass
class _Reader:
    arrays: Any
    read: list[Any] = field(default_factory=list)

    @cached_property
    def pool(self) -> np.ndarray:
        return self.arrays["pool"]

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        if "pooled" in node:
            offset, dtype, shape = node["pooled"]
            return np.frombuffer(self.pool, dtype, prod(shape), offset).reshape(shape).copy()
        if "array" in node:
            return self.arrays[node["array"]]
        if "objects" in node:
            return np.array(node["objects"], object)
        if "dict" in node:
            return {self.decode(key): self.decode(item) for key, item in node["dict"]}
        if "table" in node:
            return pd.DataFrame({name: self.decode(column) for name, column in node["table"].items()})
        if "same" in node:
            return self.read[node["same"]]
        value = CLASSES[node["class"]](**{name: self.decode(item) for name, item in node["fields"].items()})
        self.read.append(value)
        return value
