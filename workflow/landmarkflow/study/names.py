"""How typed names and values are matched."""

import re
import unicodedata

FLAGS = {
    **dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], True),
    **dict.fromkeys(["0", "0.0", "false", "f", "no", "n"], False),
}


def fold(name: str) -> str:
    """The form in which names are compared: letter case, stray spaces and Unicode's variants do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def level_key(text: str) -> str:
    """Like `fold`, and a closing full stop or a fixed-width export's padding does not count."""
    return fold(text).rstrip(". \0") or fold(text)


def number_text(value: float) -> str:
    return f"{value:.15g}"


def value_key(text: str) -> str:
    """Like `level_key`, and a number matches however it is written (1; 1.0; 1,0; 01)."""
    if text.isdigit() and len(text) > 15:  # more digits than a float holds
        return text.lstrip("0")
    try:
        return number_text(float(re.sub(r"^(\d+),00?$", r"\1", text)))
    except ValueError:
        return level_key(text)


def find_level(value: str, levels: tuple[str, ...]) -> int | None:
    """The index of the level that `value` spells."""
    if value in levels:
        return levels.index(value)
    keys = [value_key(level) for level in levels]
    key = value_key(value)
    if keys.count(key) == 1:
        return keys.index(key)
    meanings = [FLAGS.get(level) for level in keys]
    if key in FLAGS and None not in meanings and FLAGS[key] in meanings:
        return meanings.index(FLAGS[key])
    return None
