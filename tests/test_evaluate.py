import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import nltk
import pytest

from ctdist.options import SAMPLE_TREES

GOLD = """( (S (NP (DT The) (NN cat))
     (VP (VBD paid) (NP ($ $) (CD 5) (-NONE- *U*)) (ADVP (RB yesterday))) (. .)) )
(TOP (INTJ (UH Hello) (. !)))
(ROOT (S (VP (VB Go) (NP (DT that) (NN way))) (. .)))
(S (NP (PRP It)) (VP (VBD fell)))
"""
PREDICTED = [
    "(X (X The cat) (X paid (X (X $ 5) yesterday)) .)",
    "(X Hello !)",
    "(X (X Go (X that way)) .)",
    "(X It fell)",
]
# Shared, predicted and gold spans: 2, 3, 2; then 1, 1, 2, as a unary root keeps the sentence; then none.
EXPECTED = {"sentence_f1": (80 + 200 / 3 + 100) / 3, "corpus_f1": 75.0, "sentences": 3}


@pytest.fixture
def arguments(tmp_path):
    def make(lines):
        (tmp_path / "gold").mkdir(exist_ok=True)
        (tmp_path / "gold/a.mrg").write_text(GOLD)
        (tmp_path / "pred").write_text("\n".join(lines))
        return ["evaluate", "--gold", tmp_path / "gold", "--pred", tmp_path / "pred", "--json"]

    return make


@pytest.mark.parametrize(
    "lines",
    [
        PREDICTED,
        [PREDICTED[0], *PREDICTED[2:]],
        ["(X (X the cat) (X paid (X N yesterday)))", "(X hello)", "(X go (X that <unk>))", "(X it fell)"],
    ],
    ids=["tokens", "without one-word sentences", "words"],
)
def test_a_worked_example(ctdist, arguments, lines):
    assert json.loads(ctdist(*arguments(lines))) == pytest.approx(EXPECTED)


def test_gold_scores_100_and_max_words_counts_words(ctdist, arguments):
    assert json.loads(ctdist(*arguments([GOLD]))) == {"sentence_f1": 100, "corpus_f1": 100, "sentences": 3}
    for lines in (PREDICTED, PREDICTED[2:]):
        assert json.loads(ctdist(*arguments(lines), "--max-words", 3))["sentences"] == 2


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (PREDICTED[:2], "pred:2: the predictions end here"),
        ([*PREDICTED, "(X a b)"], "pred:5: this tree has no gold"),
        ([*PREDICTED[:2], PREDICTED[3]], "pred:3: does not align with the gold at"),
        ([*PREDICTED[:3], "(X Prices rose)"], "a.mrg:5: it has 'Prices' for 'It'"),
        ([*PREDICTED[:3], "(X It fell"], "pred:4: unbalanced"),
        ([], "pred: no trees"),
    ],
)
def test_misaligned_predictions_are_refused(refused, arguments, lines, message):
    assert message in refused(*arguments(lines))


def reference(tree, start=0):
    """The words and spans of an nltk tree, root last, by recursion."""
    if isinstance(tree[0], str):
        return ([] if tree.label() in "-NONE- , : . `` '' -LRB- -RRB- $ #".split() else [tree[0]]), []
    words, spans = [], []
    for child in tree:
        more, inner = reference(child, start + len(words))
        words, spans = words + more, spans + inner
    return words, spans + [(start, start + len(words))] * (len(words) > 1)


@pytest.mark.parametrize("kind", ["right", "left", "balanced", "oracle", "random"])
def test_scores_match_a_plain_implementation(ctdist, tmp_path, kind):
    rng, scores, lines = Random(0), [], []

    def build(words, start, gold):
        n = len(words)
        if n == 1:
            return f"(T {words[0]})", []
        safe = [
            k
            for k in range(1, n)
            if not any(start <= a < start + k < b <= start + n and b - a < n for a, b in gold)
        ]
        k = (
            rng.choice(safe)
            if kind == "oracle"
            else {"right": 1, "left": n - 1, "balanced": n // 2}.get(kind)
        )
        k = k or rng.randrange(1, n)
        (left, first), (right, second) = build(words[:k], start, gold), build(words[k:], start + k, gold)
        return f"(X {left} {right})", [*first, *second, (start, start + n)]

    for line in Path(SAMPLE_TREES).read_text().splitlines():
        words, gold = reference(nltk.Tree.fromstring(line)[0])
        text, spans = build(words, 0, gold)
        gold, spans = set(gold[:-1]), set(spans[:-1])
        precision, recall = len(gold & spans) / len(spans), len(gold & spans) / len(gold)
        scores.append(200 * precision * recall / (precision + recall + 1e-12))
        lines.append(text)
    (tmp_path / "pred").write_text("\n".join(lines))
    choice = ["--pred", tmp_path / "pred"] if kind == "random" else ["--baseline", kind]
    found = json.loads(ctdist("evaluate", "--gold", SAMPLE_TREES, *choice, "--json"))
    assert found["sentence_f1"] == pytest.approx(sum(scores) / len(scores))


@pytest.mark.skipif("CTDIST_WSJ_SAMPLE" not in os.environ, reason="needs NLTK's Penn Treebank sample")
@pytest.mark.parametrize(
    ("held_out", "options", "sentences", "f1"),
    [
        (True, ["right"], 658, 38.95),
        (True, ["left"], 658, 7.77),
        (True, ["right", "--max-words", 15], 181, 49.62),
        (False, ["right"], 3243, 39.74),
        (False, ["left"], 3243, 8.37),
    ],
)
def test_the_figures_of_kim_et_als_script(ctdist, held_out, options, sentences, f1):
    paths = Path(os.environ["CTDIST_WSJ_SAMPLE"]).rglob("wsj_*.mrg")
    gold = [path for path in paths if (path.stem >= "wsj_0150") == held_out]
    found = json.loads(ctdist("evaluate", "--gold", *gold, "--json", "--baseline", *options))
    assert (found["sentences"], round(found["sentence_f1"], 2)) == (sentences, f1)


@pytest.mark.parametrize("command", [["--help"], ["evaluate", "--gold", SAMPLE_TREES, "--baseline", "right"]])
def test_torch_is_not_imported(command):
    code = f"import sys, ctdist.cli; assert ctdist.cli.main({command}) == 0; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "False"
