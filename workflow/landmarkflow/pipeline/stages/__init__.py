"""Each stage is a function from a job's settings and inputs to its outputs. Its `tables` join the result tables."""
