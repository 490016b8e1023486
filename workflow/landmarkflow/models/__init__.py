"""Censoring, the fitted methods, propagation and saved models."""

from landmarkflow.listing import load_listed

load_listed(__name__, "direct", "cox", "flexible", "panel", "intervals", "reference")
