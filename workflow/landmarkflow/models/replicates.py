"""Bootstrap replicates in compact form, which give an interval for anyone's risk."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.models.base import FIT, Fit, Fitted, Horizons
from landmarkflow.models.forms import each, pairs
from landmarkflow.models.packing import read_record, write_record
from landmarkflow.study.targets import Process

_ESTIMATES = {"centre", "intercepts", "slopes", "jumps", "scaled", "coefficients"}
_BY_LANDMARK = pairs(each(FIT))


def pack(fits: Sequence[Fitted], landmarks: Sequence[float], horizons: Horizons) -> np.ndarray:
    """As the bytes of an archive, which is opened only when intervals are asked for."""
    compact = {at: [fitted.at(at).compact(horizons) for fitted in fits] for at in landmarks}
    write_record(_shortened(_BY_LANDMARK.write(compact), {}), archive := BytesIO(), compressed=True)
    return np.frombuffer(archive.getvalue(), np.uint8)


def _shortened(record: Any, done: dict[int, np.ndarray], key: str = "") -> Any:
    """With the estimates in single precision. Shared arrays stay shared."""
    if isinstance(record, dict):
        return {name: _shortened(part, done, name) for name, part in record.items()}
    if isinstance(record, list):
        return [_shortened(part, done) for part in record]
    return done.setdefault(id(record), record.astype(np.float32)) if key in _ESTIMATES else record


def unpack(archives: Sequence[np.ndarray]) -> Mapping[float, list[Fit]]:
    """By landmark: the unshrunk fit, and then the replicates."""
    fits: dict[float, list[Fit]] = {}
    for archive in archives:
        with np.load(BytesIO(archive.tobytes()), allow_pickle=False) as members:
            for landmark, shard in _BY_LANDMARK.read(read_record(members)).items():
                fits.setdefault(landmark, []).extend(shard)
    return fits


def draw(fits: Sequence[Fit], people: People, process: Process, horizons: Horizons) -> np.ndarray:
    """(replicate, horizon, outcome, person)"""
    return np.concatenate([fit.draws(people, process, horizons) for fit in fits])
