"""The transition route in one model for all landmarks, which learns its own shape. docs/flexible.md describes it."""

from landmarkflow.models.flexible import method

__all__ = ["method"]
