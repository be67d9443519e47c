"""Token ids for sentences, assembled from each word's cached ids."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from transformers import PreTrainedTokenizerBase

_ANCHOR = "a"
_CACHED_WORDS = 200_000
_WORD_CHARACTERS = 200


class _WordIds(dict[str, list[int]]):
    """The ids that a word gets after `context`."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, context: str) -> None:
        self.tokenizer, self.context = tokenizer, context
        self.skip = len(self._ids(context.strip()))

    def _ids(self, text: str) -> list[int]:
        # A user's "<s>" or "[SEP]" is text, and must not become a control token.
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def __missing__(self, word: str) -> list[int]:
        if len(self) >= _CACHED_WORDS:
            self.clear()
        ids = self[word] = self._ids(self.context + word[:_WORD_CHARACTERS])[self.skip :]
        return ids


class Vocabulary:
    """Gives what `tokenizer(" ".join(words))` gives, without tokenising a word twice."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int) -> None:
        self.max_length = max_length
        # Byte-level vocabularies spell a word differently when no space precedes it.
        self._first = _WordIds(tokenizer, "")
        self._later = _WordIds(tokenizer, _ANCHOR + " ")
        framed, bare = tokenizer.encode(_ANCHOR), self._first[_ANCHOR]
        start = framed.index(bare[0])
        self._prefix, self._suffix = framed[:start], framed[start + len(bare) :]

    def encode(self, words: Sequence[str]) -> list[int]:
        """The ids of one word or more, cut to the encoder's limit."""
        ids = [
            *self._prefix,
            *self._first[words[0]],
            *chain.from_iterable(map(self._later.__getitem__, words[1:])),
        ]
        del ids[self.max_length - len(self._suffix) :]
        return ids + self._suffix

    def encode_by_word(self, words: Sequence[str]) -> tuple[list[int], np.ndarray]:
        """The ids, and the word of each: from 1, with 0 and one past the last for the framing tokens."""
        ids = self.encode(words)
        counts = [len(self._prefix), len(self._first[words[0]]), *(len(self._later[w]) for w in words[1:])]
        owners = np.repeat(np.arange(len(counts)), counts)[: len(ids) - len(self._suffix)]
        return ids, np.append(owners, np.full(len(self._suffix), len(counts)))
