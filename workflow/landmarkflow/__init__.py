"""Landmark prediction in multi-state processes, by the direct and the transition route."""

from typing import TYPE_CHECKING, Any

from landmarkflow.errors import UserError

if TYPE_CHECKING:
    from landmarkflow.api import fit, load_results, predict, propagate_matrices, run

__all__ = ["UserError", "fit", "load_results", "predict", "propagate_matrices", "run"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without pandas."""
    if name not in __all__:
        raise AttributeError(f"module 'landmarkflow' has no attribute '{name}'")
    from landmarkflow import api

    return getattr(api, name)
