"""A continuous-time Markov model for states that are seen only at visits."""

from landmarkflow.models.panel.method import Panel

__all__ = ["Panel"]
