"""The file of a saved model. docs/saved-model.md describes it."""

import json
from math import prod
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from landmarkflow.errors import UserError
from landmarkflow.models.base import FIT
from landmarkflow.models.censoring import Reach
from landmarkflow.models.format1 import migrate
from landmarkflow.models.forms import DESIGN, GRAPH, REGRESSION, TARGET, each, pairs, plain, record
from landmarkflow.models.saved import LandmarkModel, SavedModel
from landmarkflow.models.strata import Split

FORMAT = 2

_REACH = record(
    Reach,
    plain("horizons", "hazard")
    | {"design": DESIGN, "regression": REGRESSION}
    | {"tree": each(record(Split, plain("leaf", "factor", "above", "levels")))},
)
_LANDMARK = record(
    LandmarkModel,
    {"fits": pairs(FIT), "blends": pairs(pairs()), "stand_ins": pairs(), "followed": pairs(), "ranges": pairs()}
    | {"reach": _REACH},
)
_MODEL = record(
    SavedModel,
    plain("time_unit", "horizons", "models", "imputes", "at_visits")
    | {
        "graph": GRAPH,
        "targets": each(TARGET),
        "codes": pairs(),
        "measurements": each(pairs()),
        "landmarks": pairs(_LANDMARK),
    },
)
_POOLS = {"floats": np.float64, "integers": np.int64, "flags": np.bool_}


def save_model(model: SavedModel, path: Path) -> None:
    pools: dict[str, list[np.ndarray]] = {name: [np.empty(0, kind)] for name, kind in _POOLS.items()}
    filled = dict.fromkeys(_POOLS, 0)

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        pool = {"f": "floats", "b": "flags"}.get(value.dtype.kind, "integers")
        pools[pool].append(value.ravel())
        filled[pool] += value.size
        return {"pool": pool, "start": filled[pool] - value.size, "shape": value.shape}

    text = json.dumps(_MODEL.write(model), default=set_aside)
    arrays: dict[str, Any] = {name: np.concatenate(parts) for name, parts in pools.items()}
    with path.open("wb") as file:
        np.savez(file, format=FORMAT, record=np.frombuffer(text.encode(), np.uint8), **arrays)


def load_model(path: Path) -> SavedModel:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as members:
            if "format" not in members:
                return _MODEL.read(migrate(members))
            if (version := int(members["format"])) > FORMAT:
                raise UserError(f"{path} has format {version}, and this landmarkflow reads up to {FORMAT}. Upgrade it.")
            return _MODEL.read(_read_record(members))
    except FileNotFoundError:
        raise UserError(f"There is no saved model at {path}. Run the study first.") from None
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
        raise UserError(f"{path} is damaged, or is not a model saved by landmarkflow.") from None


def _read_record(members: Any) -> Any:
    pools = {name: members[name] for name in _POOLS}

    def restore(node: dict[str, Any]) -> Any:
        if "pool" not in node:
            return node
        return pools[node["pool"]][node["start"] : node["start"] + prod(node["shape"])].reshape(node["shape"])

    return json.loads(members["record"].tobytes(), object_hook=restore)
