"""Judging and comparing predictions."""
