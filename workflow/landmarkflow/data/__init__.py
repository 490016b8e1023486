"""From users' files to landmark cohorts."""
