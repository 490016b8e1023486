"""Cohorts with a known truth, and simulation studies on them."""
