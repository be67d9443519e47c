from collections import Counter
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctdist.corpus import corruptions as c

sentences = st.integers(8, 40).map(lambda n: [f"w{i}" for i in range(n)])
rngs = st.integers().map(Random)


def cuts(words):
    return [
        (words[:i], words[i:j], words[j:]) for i in range(len(words)) for j in range(i + 1, len(words) + 1)
    ]


@given(sentences, rngs)
def test_shuffle_permutes(words, rng):
    assert sorted(c.shuffle(words, rng)) == sorted(words)


@given(sentences, rngs)
def test_swap_exchanges_two(words, rng):
    fake = c.swap(words, rng)
    assert sorted(fake) == sorted(words)
    assert sum(a != b for a, b in zip(words, fake, strict=True)) == 2


@given(sentences, rngs)
def test_drop_keeps_order_and_five_words(words, rng):
    fake = c.drop(words, rng)
    assert 5 <= len(fake) < len(words)
    assert fake == [word for word in words if word in fake]


@given(sentences, rngs)
def test_span_drop_removes_one_span(words, rng):
    fake = c.span_drop(words, rng)
    assert len(fake) >= 5
    assert fake in [before + after for before, _, after in cuts(words)]


@given(sentences, rngs)
def test_spans_really_move(words, rng):
    assert c.span_to_front(words, rng) in [[*b, ",", *a, *rest] for a, b, rest in cuts(words) if a]
    assert c.span_to_back(words, rng) in [a + rest + b for a, b, rest in cuts(words) if rest]


def test_bigrams_follow_the_counts():
    model, rng = c.Bigrams([["a", "b", "a"]] * 3 + [["a", "c", "a"]]), Random(0)
    fakes = [model(["x"] * 5, rng) for _ in range(1000)]
    pairs = Counter(pair for fake in fakes for pair in pairwise(fake))
    assert {len(fake) for fake in fakes} == {5}
    assert set(pairs) == {("a", "b"), ("a", "c"), ("b", "a"), ("c", "a")}
    assert pairs["a", "b"] / 2000 == pytest.approx(0.75, abs=0.04)


@given(st.lists(st.sampled_from(["ha", ","]), min_size=2, max_size=9), rngs)
def test_a_fake_is_never_its_source(words, rng):
    source = list(words)
    assert c.corrupt(words, c.Bigrams([words]), rng) != source == words


def test_the_seven_are_equally_likely(monkeypatch):
    for name in ["shuffle", "swap", "drop", "span_drop", "span_to_front", "span_to_back"]:
        monkeypatch.setattr(c, name, lambda words, rng, name=name: [name])
    rng = Random(0)
    counts = Counter(c.corrupt(["a", "b"], c.Bigrams([["bigram"]]), rng)[0] for _ in range(7000))
    assert len(counts) == 7
    assert all(900 < count < 1100 for count in counts.values())
