"""A record and its arrays as a NumPy archive. docs/saved-model.md describes it."""

import json
from math import prod
from typing import IO, Any

import numpy as np

_BY_TYPE = {"float64": "floats", "float32": "singles", "bool": "flags", "uint8": "bytes"}  # or else integers
_POOLS = {"floats": np.float64, "singles": np.float32, "integers": np.int64, "flags": np.bool_, "bytes": np.uint8}


def write_record(record: Any, file: IO[bytes], compressed: bool = False, **members: Any) -> None:
    pools: dict[str, list[np.ndarray]] = {name: [np.empty(0, kind)] for name, kind in _POOLS.items()}
    filled = dict.fromkeys(_POOLS, 0)
    placed: dict[int, Any] = {}  # an array that several records share is written once

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if id(value) not in placed:
            pool = _BY_TYPE.get(value.dtype.name, "integers")
            pools[pool].append(value.ravel())
            placed[id(value)] = {"pool": pool, "start": filled[pool], "shape": value.shape}
            filled[pool] += value.size
        return placed[id(value)]

    members["record"] = np.frombuffer(json.dumps(record, default=set_aside).encode(), np.uint8)
    members |= {name: np.concatenate(parts) for name, parts in pools.items()}
    (np.savez_compressed if compressed else np.savez)(file, **members)


def read_record(members: Any) -> Any:
    pools = {name: members[name] for name in _POOLS} | {"singles": members["singles"].astype(float)}

    def restore(node: dict[str, Any]) -> Any:
        if "pool" not in node:
            return node
        return pools[node["pool"]][node["start"] : node["start"] + prod(node["shape"])].reshape(node["shape"])

    return json.loads(members["record"].tobytes(), object_hook=restore)
