"""Grammars that are estimated from trees."""

import json
import math
import re
from collections import Counter
from itertools import islice, pairwise, product
from pathlib import Path
from random import Random

import nltk
import pytest
from plain_grammar import flat, parses
from test_api import RNNG

from ctdist import load_grammar
from ctdist.corpus.brackets import stream_trees
from ctdist.grammar import heads, lexicalised
from ctdist.grammar.notation import Rule, Word
from ctdist.options import SAMPLE_TREES
from ctdist.trees import Node, Tree, category

TREES = [tree for tree, _ in stream_trees([SAMPLE_TREES])]
SHORT = sorted(TREES, key=lambda tree: len(tree.words))[:20]
KINDS = [[], ["--parent"], ["--siblings", 0], ["--parent", "--siblings", 2], ["--lexicalise"]]

# Only the words tell where the last phrase belongs.
ATTACHED = """(S (NP (N we)) (VP (V ate) (NP (N rice)) (PP (P with) (NP (N forks)))))
(S (NP (N we)) (VP (V ate) (NP (NP (N rice)) (PP (P of) (NP (N forks))))))
"""
ATTACHED = ATTACHED.replace("(N ", "(NN ").replace("(V ", "(VBD ").replace("(P ", "(IN ")


@pytest.fixture
def estimated(ctdist, tmp_path):
    def estimate(trees, *options):
        out = tmp_path / f"grammar{len(list(tmp_path.iterdir()))}"
        (tmp_path / "trees").write_text(trees if isinstance(trees, str) else "\n".join(map(str, trees)))
        ctdist("grammar", "estimate", tmp_path / "trees", "--out", out, *options)
        return out

    return estimate


@pytest.mark.parametrize("parent", [False, True])
def test_rules_are_nltks_relative_frequencies(estimated, parent):
    lines = ATTACHED.splitlines() * 2 + ["(S (NP (NN rice)) (VP (VBD grew)))"]
    trees = [nltk.Tree.fromstring(line) for line in lines]
    for tree in trees if parent else ():
        for above in list(tree.subtrees()):
            for child in above:
                if above.height() > 2 and child.height() > 2:
                    child.set_label(f"{child.label()}^{above.label().partition('^')[0]}")
    rules = [rule for tree in trees for rule in nltk.Tree("_ROOT", [tree]).productions()]
    theirs = nltk.induce_pcfg(nltk.Nonterminal("_ROOT"), rules)
    ours = nltk.PCFG.fromstring(estimated("\n".join(lines), "--rare", 0, *["--parent"] * parent).read_text())
    found, wanted = ({(r.lhs(), r.rhs()): r.prob() for r in one.productions()} for one in (ours, theirs))
    assert found == pytest.approx(wanted)


def test_the_best_parse_is_as_likely_as_nltks(estimated):
    path = estimated(TREES)
    grammar, parser = load_grammar(path), nltk.ViterbiParser(nltk.PCFG.fromstring(path.read_text()))
    for tree in SHORT[:3]:
        (theirs,) = parser.parse(grammar.words(tree.words))
        assert next(grammar.parses(tree.words))[0] == pytest.approx(math.log(theirs.prob()))


@pytest.mark.parametrize("kind", KINDS)
def test_a_tree_comes_back_from_its_own_grammar(estimated, kind):
    odd = "(S (SBAR (S (S (VP (VP (VP go)))))) (A/B (-X- (PRP$ my) (`` \"') (_ x))) (NP (NP (NP it))))"
    for line in (odd, "(NN alone)", *map(str, SHORT[::4])):
        grammar = load_grammar(path := estimated(line, "--rare", 0, *kind))
        ((tree, _),) = stream_trees([str(path.with_name("trees"))])
        wanted = Tree(tree.words, tree.tags, tuple(Node(category(a), b, c) for a, b, c in tree.nodes))
        found = [tree for _, tree in islice(grammar.parses(tree.words), 500)]
        assert wanted in found and len(set(found)) == len(found)
        assert nltk.PCFG.fromstring(path.read_text()).start().symbol() == "_ROOT"


def test_unknown_words_are_tagged_by_their_shape(estimated):
    grammar = load_grammar(estimated(TREES))
    (_, tree), *_ = islice(grammar.parses("Shares of Zorblax have snorfed 4,217 blickets."), 1)
    assert re.fullmatch("NNS IN NNP VBP VB[DN] CD NNS .", " ".join(tree.tags))
    assert not grammar.unknown("東京 ☃ ǅ")


def test_heads_follow_collins():
    cases = [("S", "NP VP ."), ("VP", "MD RB VP"), ("NP", "DT NN NNS"), ("NP", "NP , NP"), ("X", ", FW FW")]
    assert [heads.head(label, children.split()) for label, children in cases] == [1, 0, 2, 0, 1]


def test_head_words_decide_what_labels_cannot(estimated):
    wanted = ATTACHED.splitlines()
    for options, right in ((), 1), (["--lexicalise"], 2):
        grammar = load_grammar(estimated(ATTACHED * 5, *options))
        best = [str(next(grammar.parses(nltk.Tree.fromstring(line).leaves()))[1]) for line in wanted]
        assert sum(map(str.__eq__, best, wanted)) == right


def test_a_lexicalised_chart_agrees_with_scoring_each_parse(estimated, monkeypatch):
    monkeypatch.setattr(lexicalised, "_LEAST", 0)
    path = estimated(ATTACHED * 2, "--lexicalise", "--rare", 0)
    grammar, words = load_grammar(path), "we ate rice of forks with rice".split()
    model = lexicalised.Lexicalised(grammar.rules)

    def scored(tree):
        """The probability below the tree's head, and that head."""
        if tree.height() == 2:
            return 1.0, (tree.label(), tree[0])
        rule = Rule(tree.label(), tuple(child.label() for child in tree))
        below = [
            scored(child) for child in sorted(tree, key=lambda child: not re.search("[<>]", child.label()))
        ]
        own = [("", "")] * (tree.label() == "_ROOT") + [head for _, head in below] + [("", "")]
        return math.prod(chance for chance, _ in below) * model.probability(rule, *own[0], *own[1]), own[0]

    wanted = sorted(scored(tree)[0] for _, tree in parses(nltk.PCFG.fromstring(path.read_text()), words))
    assert len(wanted) > 2
    assert [score for score, _ in grammar.parses(words)] == pytest.approx(list(map(math.log, wanted[::-1])))
    assert grammar.log_probability(words) == pytest.approx(math.log(sum(wanted)))


@pytest.mark.parametrize("head", [("VBD", "ate"), ("VBD", "unseen"), ("NN", "rice")])
def test_backed_off_choices_sum_to_one(estimated, head):
    rules = load_grammar(estimated(ATTACHED * 2, "--lexicalise")).rules
    model, tags = lexicalised.Lexicalised(rules), ["NN", "VBD", "IN"]
    words = {rule.right[0].text for rule in rules.weights if isinstance(rule.right[0], Word)}
    totals = Counter()
    for rule in rules.weights:
        if rule.left.startswith(("VP", "NP", "S")):
            others = product(tags, words) if len(rule.right) == 2 else [("", "")]
            totals[rule.left] += sum(model.probability(rule, *head, *other) for other in others)
    assert list(totals.values()) == pytest.approx([1] * len(totals)) and len(totals) > 5


def test_em_finds_the_categories_within_brackets(ctdist, estimated):
    random = Random(0)

    def noun():
        return f"(X (T {random.choice(['the', 'a'])}) (T {random.choice(['cat', 'dog', 'fish'])}))"

    lines = [f"(X {noun()} (X (T {random.choice(['saw', 'ate'])}) {noun()}))" for _ in range(60)]
    path = estimated("\n".join(lines), "--categories", 6, "--tags", 6)
    likelihoods = list(map(float, re.findall(r"likelihood (\S+),", ctdist.log)))
    assert all(a <= b for a, b in pairwise(likelihoods))
    # The text's own entropy, less what six tags can overfit.
    assert likelihoods[-1] == pytest.approx(-60 * math.log(6 * 2 * 6), rel=0.1)
    _, tree = next(load_grammar(path).parses("a dog ate the fish"))
    assert re.sub(r"\(P\d+", "(X", re.sub(r"\(T\d+", "(T", str(tree))) == flat(
        nltk.Tree.fromstring("(X (X (T a) (T dog)) (X (T ate) (X (T the) (T fish))))")
    )


def test_the_k_best_go_to_the_reranker(ctdist, estimated, tmp_path):
    (tmp_path / "text").write_text("\n".join(map(str, SHORT[:5])))
    lists = ctdist("grammar", "parse", "--grammar", estimated(TREES), "--best", 4, tmp_path / "text")
    (tmp_path / "lists").write_text(lists)
    chosen = ctdist("rerank", "--model", RNNG, tmp_path / "lists").splitlines()
    assert len(chosen) == 5 and set(chosen) < set(lists.splitlines())


def test_options_that_cannot_apply_are_refused(refused, estimated, tmp_path):
    path, out = estimated(ATTACHED, "--lexicalise"), ["--out", tmp_path / "out"]
    assert "lexicalised" in refused("grammar", "reestimate", "--grammar", path, tmp_path / "trees", *out)
    (tmp_path / "trees").write_text("(X (T a) (T b))")
    assert "needs labelled trees" in refused("grammar", "estimate", tmp_path / "trees", "--parent", *out)


def test_a_stored_grammar_parses_as_it_did(ctdist, tmp_path):
    stored = Path(__file__).parent / "stored"
    wanted = json.loads((stored / "grammar-1.json").read_text())
    (tmp_path / "text").write_text("The Zorblax has snorfed 4,217 blickets.")
    found = json.loads(
        ctdist("grammar", "parse", "--grammar", stored / "grammar-1.pcfg", "--json", tmp_path / "text")
    )
    assert found["tree"] == wanted["tree"]
    assert found["log_probability"] == pytest.approx(wanted["log_probability"])
