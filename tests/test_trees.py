from pathlib import Path

import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctdist.drawing.text import draw
from ctdist.errors import InputError
from ctdist.options import SAMPLE_TREES
from ctdist.trees import MAX_DEPTH, Tree, read_trees


def read(text):
    return [tree for _, tree in read_trees(enumerate(text.splitlines(), 1), "f")]


def test_reading_agrees_with_nltk_in_any_layout():
    for line in Path(SAMPLE_TREES).read_text().splitlines():
        expected = nltk.Tree.fromstring(line)
        for layout in (line, expected.pformat(margin=20), line.replace(" ", "\n"), line.replace("(", "( ")):
            (tree,) = read(layout)
            assert tree.to_nltk() == expected
            assert list(zip(tree.words, tree.tags, strict=True)) == expected.pos()


def test_words_need_no_tags():
    (tree,) = read("(X a (X b c))")
    assert (tree.words, [node[1:] for node in tree.nodes]) == (("a", "b", "c"), [(0, 3), (1, 3)])


@given(st.lists(st.text("ab()\\:-<>", min_size=1), min_size=1))
def test_any_token_reads_back(words):
    tree = Tree.from_spans(words, [])
    escaped = [word.replace("(", "-LRB-").replace(")", "-RRB-") for word in words]
    assert tree.to_nltk().leaves() == escaped == list(read(str(tree))[0].words)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(S (N a))\n(S (N a)\n(S (N b))", "f:2: unbalanced"),
        ("(S (N a))\n(S (N a)))", "f:2: unbalanced"),
        ("(S (N a)) stray", "f:1: 'stray' is outside"),
        ("(S (N a) ())", "f:1: a bracket holds no word"),
        ("(" * (MAX_DEPTH + 1), "f:1: brackets nest deeper"),
    ],
    ids=["unclosed", "extra", "stray", "empty", "deep"],
)
def test_faults_name_their_line(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_deep_trees_need_no_recursion():
    tree = Tree.from_spans(["w"] * 5000, [(i, 5000) for i in range(4999)])
    assert read(str(tree)) == [tree]


def test_drawing():
    tree = Tree.from_spans("The cat sat down .".split(), [(0, 2), (2, 4)])
    assert draw(tree).splitlines() == ["┬─┬─ The", "│ └─ cat", "├─┬─ sat", "│ └─ down", "└─ ."]
