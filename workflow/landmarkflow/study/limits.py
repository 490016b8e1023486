"""Sizes past which input is refused. Each is far above real use; docs/study-file.md lists them."""

SMALLEST_GROUP = 5  # people; a summary of fewer is close to one person's data, and is never published

YAML_BYTES = 1_000_000
YAML_DEPTH = 20
YAML_VALUES = 100_000  # after aliases are expanded
STATES = 50
LANDMARKS = 200
HORIZONS = 200
MODELS = 30
GRID_CELLS = 50_000  # landmarks x horizons x targets x models
FOLDS = 100
REPEATS = 100
REPLICATES = 10_000
PROFILES = 50
CHOSEN_SUBJECTS = 50
INTERVAL_STEPS = 1_000
CUTS = 50
FORMULA_LENGTH = 10_000
DESIGN_COLUMNS = 500
FACTOR_LEVELS = 200
MEASUREMENT_NAMES = 5_000  # in a table of names and values
ID_LENGTH = 200
SIMULATED_SUBJECTS = 10_000_000
SIMULATED_STAYS = 1_000  # per subject
SUBGROUPS = 50
THRESHOLDS = 200
CONTRASTS = 50
IMPUTATIONS = 200
FEWEST_CLUSTERS = 3
