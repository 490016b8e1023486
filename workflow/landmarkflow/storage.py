"""Frozen dataclasses on disk: one .npz file of arrays plus a JSON description, never a pickle.

The arrays lie end to end and aligned in one uncompressed member. So a large file is mapped, and only the parts
that a job touches are read.
"""

import json
import mmap
from dataclasses import dataclass, field, fields, is_dataclass
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from landmarkflow.storable import CLASSES

_ALIGNMENT = 64
_POOL_STARTS = 256  # bytes into the file, past the member's headers
_MAPPED_FROM = 2**20  # bytes; a mapping holds a file descriptor, and some jobs read thousands of small files


def save(value: object, path: Path) -> None:
    writer = _Writer()
    description = json.dumps(writer.encode(value))
    with path.open("wb") as file, ZipFile(file, "w") as archive:
        with archive.open("pool", "w", force_zip64=True) as pool:
            for offset, array in writer.arrays:
                pool.write(bytes(offset - file.tell()))
                pool.write(array.reshape(-1).view(np.uint8).data)
        with archive.open("description", "w", force_zip64=True) as member:
            member.write(description.encode())


def load(path: Path) -> Any:
    """Sequences come back as tuples."""
    with path.open("rb") as file, ZipFile(file) as archive:
        description, large = json.loads(archive.read("description")), path.stat().st_size >= _MAPPED_FROM
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if large else bytearray(path.read_bytes())
    return _Reader(content).decode(description)


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[tuple[int, np.ndarray]] = []  # with their places in the file
        self.end = _POOL_STARTS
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
            return {"table": {name: self._column(column) for name, column in value.items()}}
        if CLASSES.get(type(value).__name__) is not type(value) or not is_dataclass(value):
            raise TypeError(f"{type(value).__name__} is not storable")
        if id(value) in self.written:
            return {"same": self.written[id(value)]}
        stored = {part.name: self.encode(getattr(value, part.name)) for part in fields(value)}
        self.written[id(value)] = len(self.written)
        return {"class": type(value).__name__, "fields": stored}

    def _column(self, column: pd.Series) -> dict[str, Any]:
        if not isinstance(column.dtype, pd.StringDtype):
            return self._array(column.to_numpy())
        codes, texts = column.array.factorize()
        return {"texts": texts.tolist(), "codes": self._array(codes.astype(np.min_scalar_type(-len(texts) - 1)))}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype == object:
            return {"objects": array.tolist()}
        if not array.size:
            return {"array": [0, array.dtype.str, array.shape]}
        offset = -(-self.end // _ALIGNMENT) * _ALIGNMENT
        self.arrays.append((offset, np.ascontiguousarray(array)))
        self.end = offset + array.nbytes
        return {"array": [offset, array.dtype.str, array.shape]}


@dataclass
class _Reader:
    content: Any
    read: list[Any] = field(default_factory=list)

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        if "array" in node:
            offset, dtype, shape = node["array"]
            return np.frombuffer(self.content, dtype, prod(shape), offset).reshape(shape)
        if "objects" in node:
            return np.array(node["objects"], object)
        if "texts" in node:
            codes = self.decode(node["codes"])
            return pd.array(pa.array(node["texts"], pa.large_string()).take(pa.array(codes, mask=codes < 0)), "str")
        if "dict" in node:
            return {self.decode(key): self.decode(item) for key, item in node["dict"]}
        if "table" in node:
            return pd.DataFrame({name: self.decode(column) for name, column in node["table"].items()})
        if "same" in node:
            return self.read[node["same"]]
        value = CLASSES[node["class"]](**{name: self.decode(item) for name, item in node["fields"].items()})
        self.read.append(value)
        return value
