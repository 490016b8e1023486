"""Frozen dataclasses on disk: one .npz file of arrays plus a JSON description, never a pickle."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.storable import CLASSES

_INLINE_SIZE = 100  # a zip member costs more than this many numbers in JSON


def save(value: object, path: Path) -> None:
    arrays: dict[str, Any] = {}
    description = json.dumps(_encode(value, arrays)).encode()
    with path.open("wb") as file:
        np.savez(file, description=np.frombuffer(description, np.uint8), **arrays)


def load(path: Path, key: str | None = None) -> Any:
    """Read a stored value, or with `key` just that entry of a stored dict."""
    with np.load(path, allow_pickle=False) as arrays:
        tree = json.loads(arrays["description"].tobytes())
        return _decode(tree if key is None else dict(tree["dict"])[key], arrays)


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        if value.size <= _INLINE_SIZE or value.dtype == object:
            return {"values": value.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, pd.DataFrame):
        return {"table": {name: _encode(value[name].to_numpy(), arrays) for name in value}}
    if CLASSES.get(type(value).__name__) is not type(value):
        raise TypeError(f"{type(value).__name__} is not storable")
    stored = {field.name: _encode(getattr(value, field.name), arrays) for field in fields(value)}
    return {"class": type(value).__name__, "fields": stored}


def _decode(node: Any, arrays: Any) -> Any:
    """Sequences come back as tuples."""
    if isinstance(node, list):
        return tuple(_decode(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "values" in node:
        return np.array(node["values"], dtype=node["dtype"]).reshape(node["shape"])
    if "array" in node:
        return arrays[node["array"]]
    if "dict" in node:
        return {_decode(key, arrays): _decode(item, arrays) for key, item in node["dict"]}
    if "table" in node:
        return pd.DataFrame({name: _decode(column, arrays) for name, column in node["table"].items()})
    return CLASSES[node["class"]](**{name: _decode(item, arrays) for name, item in node["fields"].items()})
