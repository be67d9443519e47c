import gzip
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_cky import all_trees

from ctdist.corpus.brackets import Located
from ctdist.ensemble import vote
from ctdist.trees import Tree


def random_spans(rng, start, end):
    if end - start < 2:
        return []
    split = rng.randrange(start + 1, end)
    return [(start, end), *random_spans(rng, start, split), *random_spans(rng, split, end)]


def word_spans(tree):
    kept = tree.keep([word.isalpha() for word in tree.words])
    return {(start, end) for _, start, end in kept.nodes if end - start > 1}


@given(
    st.lists(st.sampled_from("a b c , ``".split()), min_size=1, max_size=8),
    st.integers(1, 5),
    st.integers(0, 99),
)
def test_the_tree_has_the_most_votes_by_enumeration(tokens, count, seed):
    rng, n = Random(seed), sum(map(str.isalpha, tokens))
    trees = [Tree.from_spans(tokens, random_spans(rng, 0, len(tokens))) for _ in range(count)]
    votes = Counter(span for tree in trees for span in word_spans(tree))
    found = vote([Located(tree, "") for tree in trees])
    assert list(found.words) == tokens
    assert not any(a < c < b < d for _, a, b in found.nodes for _, c, d in found.nodes)
    best = max(sum(votes[span] for span in spans) for spans in all_trees(0, max(n, 1)))
    assert sum(votes[span] for span in word_spans(found)) == best
    assert vote([Located(trees[0], "")] * 2 + [Located(trees[-1], "")]) == trees[0]


def test_other_parsers_trees_vote(ctdist, tmp_path):
    ours = "(X (X (X (T Oh) (T ,) (T Ann)) (T paid)) (X (T $) (T 5)) (T .))\n(X (T Yes))\n"
    (tmp_path / "ours").write_text(ours)
    (tmp_path / "bare").write_bytes(gzip.compress(b"\xef\xbb\xbf(S oh (S ann (S paid N)))\r\n\r\n(S yes)"))
    (tmp_path / "labelled").write_text(
        "(ROOT (S (UH Oh) (, ,)\n (S (NP (NNP Ann)) (VP (VBD paid) (-NONE- *) (NP ($ $) (CD 5)))) (. .)))\n"
        "( (INTJ (UH Yes)))"
    )
    assert ctdist("ensemble", *(tmp_path / name for name in ("bare", "ours", "labelled"))).splitlines() == [
        "(X (T Oh) (T ,) (X (T Ann) (X (T paid) (X (T $) (T 5)))) (T .))",
        "(X (T yes))",
    ]


def test_a_voter_may_lack_what_a_treebank_tags_as_punctuation(ctdist, tmp_path):
    (tmp_path / "full").write_text("(S (: •) (NP (PRP It)) (VP (VBD cost) (NP ($ US$) (CD 5) (NN %))))")
    (tmp_path / "bare").write_text("(X it (X cost (X N %)))")
    assert ctdist("ensemble", tmp_path / "bare", tmp_path / "full") == (
        "(X (T •) (T It) (X (T cost) (X (T US$) (T 5) (T %))))\n"
    )


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("(X it rose)", "b: ends after 1 sentences, but there is another at a:2"),
        ("(X it rose)\n(X we fell down)", "a:2: is not the sentence at b:2: it has 2 tokens, against 3"),
        ("(X it rose)\n(X cats sat)", "b:2: is not the sentence at a:2: it has 'cats' for 'we'"),
        ("(X it rose)\n(X we fell", "b:2: unbalanced brackets"),
        ("\n", "b: no trees"),
    ],
)
def test_files_of_other_sentences_are_refused(refused, tmp_path, monkeypatch, other, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text("(X it rose)\n(X we fell)\n")
    (tmp_path / "b").write_text(other)
    assert message in refused("ensemble", "a", "b")
