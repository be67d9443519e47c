"""Treebank-style tokens, cut from the text's own characters so that trees can show them as typed."""

import re

MAX_TOKENS = 5_000
"""The longest sentence that any command accepts."""

_MARKS = r"""\s!"#$%&'()*,./:;<>?@\[\]`{}«»‘’‚“”„‹›…‒–—―£€¥\-"""
_CHAR = rf"[^{_MARKS}]"
_CLITIC = rf"['’](?i:s|m|d|re|ve|ll)(?!{_CHAR})"
_NOT = rf"[nN]['’][tT](?!{_CHAR})"
_STEM = rf"{_CHAR}+(?!(?<=[nN])['’][tT](?!{_CHAR}))"
_TOKEN = re.compile(
    rf"""
      (?!(?i:cannot)\b) [A-Za-z]+ (?=\ )                 # most words, settled at once
    | -[LR][RSC]B- | `` | '' | \.\.+ | --+
    | (?:https?://|www\.) [^\s<>"“”]* [\w/]
    | [A-Z]{{1,3}}\$                                     # US$
    | (?:[A-Za-z]\.){{2,6}} (?![-\w])                    # U.S. keeps its stop, even at the end
    | (?i:can(?=not\b)) | {_NOT} | {_CLITIC} | ['’]\d0s\b
    | (?:(?<!\S)\.(?=\d))? {_STEM}
      (?: (?: [-&/.@] | \.- | (?<=\d)[,:–](?=\d) | (?!{_CLITIC})['’] ) {_STEM} )*
      (?: \. (?! \. | [\s"'’”»)\]}}]*$ ) )?              # only the last stop stands alone
    | \S
    """,
    re.VERBOSE,
)


def tokenize(sentence: str) -> list[str]:
    """Tokens that, joined, give back the sentence without its white space."""
    return _TOKEN.findall(sentence)
