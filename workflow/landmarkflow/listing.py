"""Methods, targets and metrics each live in a file of their own, which one line lists."""

from importlib import import_module


def load_listed(package: str, *files: str) -> None:
    """Each file registers what it defines, in this order."""
    for file in files:
        import_module(f"{package}.{file}")
