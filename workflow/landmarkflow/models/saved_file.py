"""The file of a saved model. docs/saved-model.md describes it."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from landmarkflow.errors import UserError
from landmarkflow.models.base import FIT
from landmarkflow.models.censoring import Reach
from landmarkflow.models.format1 import migrate
from landmarkflow.models.forms import DESIGN, GRAPH, REGRESSION, TARGET, each, pairs, plain, record
from landmarkflow.models.packing import read_record, write_record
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
        "replicates": pairs(),
        "measurements": each(pairs()),
        "landmarks": pairs(_LANDMARK),
    },
)


def save_model(model: SavedModel, path: Path) -> None:
    with path.open("wb") as file:
        write_record(_MODEL.write(model), file, format=FORMAT)


def load_model(path: Path) -> SavedModel:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as members:
            if "format" not in members:
                return _MODEL.read(migrate(members))
            if (version := int(members["format"])) > FORMAT:
                raise UserError(f"{path} has format {version}, and this landmarkflow reads up to {FORMAT}. Upgrade it.")
            return _MODEL.read(read_record(members))
    except FileNotFoundError:
        raise UserError(f"There is no saved model at {path}. Run the study first.") from None
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
        raise UserError(f"{path} is damaged, or is not a model saved by landmarkflow.") from None
