"""The symbols of an estimated grammar, within the characters that nltk allows a name.

`NP^S` is an NP under an S, and `S/` an S whose only child is a phrase. `VP>VBD>PP` is part of a VP that
is headed by a VBD, and has a PP next on its right; `<` is for the left.
"""

import re
from functools import cache

START = "_ROOT"

_SPELLED = {",": "comma", ".": "stop", ":": "colon", "`": "tick", "'": "quote", "$": "dollar", "-": "dash"}
_MARKS = {name: mark for mark, name in _SPELLED.items()}


@cache
def escape(label: str) -> str:
    return re.sub(r"[\W_]", lambda found: f"_{_SPELLED.get(found[0], ord(found[0]))}_", label or "ROOT")


def is_part(name: str) -> bool:
    return "<" in name or ">" in name


def labels(name: str) -> list[str]:
    """What a tree shows for the symbol, from the top down."""
    chain = name.partition("^")[0]
    if chain == START or is_part(name):
        return []
    return [re.sub(r"_([a-z]+|\d{1,6})_", _unescape, label) for label in chain.split("/") if label]


def _unescape(found: re.Match[str]) -> str:
    return chr(int(found[1])) if found[1].isdecimal() else _MARKS.get(found[1], found[0])
