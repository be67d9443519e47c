"""What readers yield, and how it becomes tokenised sentences."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import sentencex

from ctdist.corpus.tokens import MAX_TOKENS, tokenize
from ctdist.errors import InputError


class Sentence(NamedTuple):
    tokens: list[str]
    text: str = ""
    """The sentence as typed, if it was not tokenised already."""
    where: str = ""
    tags: tuple[str, ...] = ()
    """A treebank's, which only `parse --output evalb` reads."""


def checked(sentence: Sentence) -> Sentence:
    """The sentence, if a tree can be made of it."""
    count = len(sentence.tokens)
    if count > MAX_TOKENS:
        raise InputError(
            f"{sentence.where}: {count:,} tokens, over the limit of {MAX_TOKENS:,}; --prose splits text"
        )
    if not count:
        raise InputError(f"{sentence.where}: has no words")
    if len(" ".join(sentence.tokens).split()) != count:
        raise InputError(f"{sentence.where}: a token is empty or holds white space")
    return sentence


def given_sentences(sentences: Iterable[str | Sequence[str]]) -> Iterator[Sentence]:
    """From a Python caller, who gives each as text or as a list of tokens."""
    if isinstance(sentences, str):
        raise TypeError("this takes a list of sentences, not one string")
    return (
        checked(
            Sentence(tokenize(given), given, f"sentence {number}")
            if isinstance(given, str)
            else Sentence([] if given is None else list(given), "", f"sentence {number}")
        )
        for number, given in enumerate(sentences, 1)
    )


class Passage(NamedTuple):
    source: str
    line: int
    content: str | list[str]
    """Raw text, or the tokens of one sentence."""
    prose: bool = False
    """Whether the format itself says that this is a paragraph."""
    tags: tuple[str, ...] = ()

    def sentences(self, prose: bool) -> list[Sentence]:
        where = f"{self.source}:{self.line}"
        if isinstance(self.content, list):
            return [Sentence(self.content, "", where, self.tags)]
        texts = _split(self.content) if prose or self.prose else [self.content]
        return [Sentence(tokens, text, where) for text in texts if (tokens := tokenize(text))]


def _split(paragraph: str) -> list[str]:
    return sentencex.segment("en", paragraph)
