"""What a study declares: states, targets, formulas and estimands."""
