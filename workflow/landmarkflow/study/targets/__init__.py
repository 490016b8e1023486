"""The events that can be predicted. Each is state occupation in a graph derived from the study's."""

from landmarkflow.listing import load_listed
from landmarkflow.study.targets.base import Process, Target, derive, read_target

__all__ = ["Process", "Target", "derive", "read_target"]

load_listed(__name__, "occupation", "first_exit", "traversal", "combined")
