"""Write the JSON Schemas that editors use. Run it after changing what a study file accepts."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import landmarkflow.models  # noqa: F401  (lists the methods)
from landmarkflow.simulation.scenario import Simulation
from landmarkflow.study.schema import Study

SCHEMAS: dict[str, type[BaseModel]] = {"study.schema.json": Study, "simulation.schema.json": Simulation}


def _as_editors_see_it(node: dict[str, Any]) -> dict[str, Any]:
    """An editor takes an unquoted 1 or `no` for a number or a flag, where landmarkflow takes it as text."""
    if node.get("type") == "string" and not {"const", "enum"} & set(node):
        return node | {"type": ["string", "number", "boolean"]}
    return node


def schema_text(name: str) -> str:
    schema = json.loads(json.dumps(SCHEMAS[name].model_json_schema()), object_hook=_as_editors_see_it)
    return json.dumps(schema, indent=1) + "\n"


if __name__ == "__main__":
    for name in SCHEMAS:
        (Path(__file__).parents[1] / "config" / name).write_text(schema_text(name))
