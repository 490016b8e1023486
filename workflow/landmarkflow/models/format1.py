"""Saved-model format 1, read into the record of format 2. The names here are the file's, and never change."""

import json
from math import prod
from typing import Any

import numpy as np

# By format 1's class: what its record lacks. Without an imputer, a missing value counts as the fit's centre.
_ADDED: dict[str, dict[str, Any]] = {
    "DirectFit": {"kind": "direct", "count": 1},
    "MarkovFit": {"kind": "markov"},
    "SemiMarkovFit": {"kind": "semi_markov"},
    "IntervalsFit": {"kind": "intervals"},
    "ReferenceFit": {"kind": "reference"},
    "Basis": {"visitors": [], "dated": False, "widening": 1.0, "unseen": []},
    "Design": {"imputer": None, "courses": []},
    "SavedModel": {"measurements": [], "at_visits": False, "replicates": []},
    "Hazard": {"thin": None},
    "LandmarkModel": {"reach": None, "stand_ins": []},
}


def migrate(members: Any) -> Any:
    pool = members["pool"]

    def convert(node: dict[str, Any]) -> Any:
        if "pooled" in node:
            offset, dtype, shape = node["pooled"]
            return np.frombuffer(pool, dtype, prod(shape), offset).reshape(shape)
        if "array" in node:
            return members[node["array"]]
        if "dict" in node:
            return node["dict"]
        if "class" not in node:
            return node
        return node["fields"] | _ADDED.get(node["class"], {})

    return dict(json.loads(members["description"].tobytes(), object_hook=convert))["model"]
