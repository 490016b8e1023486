"""Fitting to a cohort, and predicting from the fit."""
