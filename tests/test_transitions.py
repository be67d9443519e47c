"""Trees to shift-reduce actions, and back."""

import re
from pathlib import Path

import nltk
import pytest
from plain_grammar import flat

from ctdist.options import SAMPLE_TREES
from ctdist.trees import read_trees

SAMPLE = Path(SAMPLE_TREES).read_text("utf-8")
CAT = "(S (NP The hungry cat) (VP meows) .)\n"


def test_the_hungry_cat(ctdist, tmp_path):
    (tmp_path / "tree").write_text(CAT)
    actions = "NT(S) NT(NP) SHIFT SHIFT SHIFT REDUCE NT(VP) SHIFT REDUCE SHIFT REDUCE"
    assert ctdist("grammar", "actions", tmp_path / "tree") == f"{actions}\tThe hungry cat meows .\n"
    table = ctdist("grammar", "actions", "--trace", tmp_path / "tree").strip("\n")
    _, *rows = (re.split(r"  +", line) for line in table.splitlines())
    assert [row[-1] for row in rows] == [*actions.split(), CAT.strip()]
    assert rows[4] == ["4", "(S | (NP | The | hungry", "cat | meows | .", "SHIFT"]
    assert rows[8] == ["8", "(S | (NP The hungry cat) | (VP | meows", ".", "REDUCE"]


def walk(tree):
    if tree.height() == 2:
        return ["SHIFT"]
    return [f"NT({tree.label()})", *(action for child in tree for action in walk(child)), "REDUCE"]


def test_actions_are_a_walk_of_the_tree(ctdist):
    trees = nltk.Tree.fromstring(f"(ALL {SAMPLE})")
    lines = ctdist("grammar", "actions", SAMPLE_TREES).splitlines()
    assert [line.split("\t")[0].split() for line in lines] == list(map(walk, trees))


@pytest.mark.parametrize("options", [[], ["--untagged"]])
def test_any_tree_comes_back(ctdist, tmp_path, options):
    odd = "( (S (NP-SBJ (-NONE- *)) (VP (VP (V SHIFT)) (-LRB- -LRB-))))\n(NN dog)\n"
    text = CAT + odd + SAMPLE
    deep = "(S " * 5_000 + "(T a)" + ")" * 5_000
    (tmp_path / "trees").write_text(text + deep)
    (tmp_path / "actions").write_text(ctdist("grammar", "actions", tmp_path / "trees", *options))
    *lines, last = ctdist("grammar", "trees", tmp_path / "actions").splitlines()
    assert lines == list(map(flat, nltk.Tree.fromstring(f"(ALL {text})")))
    assert last == deep and len(next(read_trees([(1, last)], ""))[1].nodes) == 5_000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("NT(S) SHIFT REDUCE", "a line has actions, words"),
        ("NT(S) SHIFT\ta", "the actions leave S open"),
        ("NT(S) REDUCE\ta", "action 2, REDUCE, closes no words"),
        ("REDUCE\ta", "action 1, REDUCE, closes no words"),
        ("NT(S) SHIFT REDUCE SHIFT\ta b", "action 4, SHIFT, comes after"),
        ("NT(S) GEN REDUCE\ta", "action 2, GEN, is not"),
        ("NT(S) SHIFT REDUCE\ta b", "the actions shift 1 words, but there are 2"),
    ],
)
def test_faulty_actions_are_named(refused, tmp_path, line, message):
    (tmp_path / "actions").write_text(line)
    assert f"actions:1: {message}" in refused("grammar", "trees", tmp_path / "actions")
