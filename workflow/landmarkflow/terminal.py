"""Printing users' names, for both the command line and the Snakefile."""

import io
import sys


def escape_unprintable() -> None:
    """A terminal may lack the letters of a name. Standard error escapes them already."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
