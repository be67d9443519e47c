import json
import shutil
from itertools import groupby
from random import Random

import numpy as np
import pytest
import torch
from conftest import tiny_model
from jobs import assert_same_run, stage_arguments, weights

from ctdist import hardware, refine
from ctdist.judge.scorer import Scorer
from ctdist.judge.storage import load_judge
from ctdist.parsing import constituency
from ctdist.parsing.chart import Chart, Charting
from ctdist.parsing.health import branching
from ctdist.parsing.pruning import find_trees
from ctdist.parsing.span_loss import SpanLoss, needed_rows, sample_tests, sampled_spans

CPU = torch.device("cpu")
WORDS = "by noon , the market had fallen".split()


def naive_loss(judge, tree, sampled):
    """Every test through plain transformers, with the unsampled judgments held constant."""
    plan = constituency.plan(WORDS)
    inputs = judge.tokenizer(
        [" ".join(t) for t in constituency.build(WORDS, plan)], padding=True, return_tensors="pt"
    )
    judgments = judge.classifier(**inputs).logits.softmax(-1)[:, 1]
    losses = []
    for span, group in groupby(range(len(plan)), key=lambda i: tuple(plan[i, :2])):
        tests = list(group)
        if sampled.intersection(tests):
            score = sum(judgments[i] if i in sampled else judgments[i].detach() for i in tests) / len(tests)
            losses.append(-score.log() if span in tree else -(1 - score).log())
    return sum(losses) / len(losses)


@pytest.mark.parametrize("kind", ["roberta", "electra"])
@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize(("count", "exact"), [(16, True), (1000, True), (4, False)])
def test_the_gradient_matches_the_naive_formula(tmp_path, kind, checkpointing, count, exact):
    judge = load_judge(tiny_model(tmp_path, kind)).train()
    charting = Charting(Scorer(judge, hardware.choose("fp32", CPU)), [WORDS])
    (chart,) = charting.charts
    marks = sample_tests(chart, count, Random(1))
    (tree,) = find_trees(charting, 0.0, exact, [needed_rows(chart, marks)])
    assert np.isnan(chart.log_odds).any() != exact
    sampled = set(Random(1).sample(range(len(chart.tests)), min(count, len(chart.tests))))
    expected = naive_loss(judge, tree, sampled)
    gradient = torch.autograd.grad(expected, list(judge.parameters()))

    if checkpointing:
        judge.enable_checkpointing()
    spans = sampled_spans(chart, tree, marks, judge.vocabulary)
    found = sum(SpanLoss(part, 1 / len(spans))(judge, CPU) for part in (spans[:1], spans[1:]))
    found.backward()
    assert sum(len(span.sequences) for span in spans) == len(sampled)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        tuple(weight.grad for weight in judge.parameters()), gradient, atol=1e-6, rtol=1e-4
    )


def test_checkpointing_keeps_fewer_activations_and_the_same_dropout(tmp_path):
    judge = load_judge(tiny_model(tmp_path, dropout=0.1, layers=4)).train()
    plan = constituency.plan(WORDS)
    chart = Chart(WORDS, plan, np.zeros(len(plan)))
    spans = sampled_spans(chart, [(0, 2)], sample_tests(chart, 64, Random(0)), judge.vocabulary)

    def backward():
        torch.manual_seed(0)
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()) or t, lambda t: t):
            loss = SpanLoss(spans, 1.0)(judge, CPU)
        return sum(kept), torch.autograd.grad(loss, list(judge.parameters()))

    size, gradient = backward()
    judge.enable_checkpointing()
    smaller, recomputed = backward()
    assert smaller < size / 4
    torch.testing.assert_close(recomputed, gradient)


def test_branching_counts_left_and_right_children():
    def shares(*spans):
        return branching({(0, *span) for span in spans}, [(0, 0, 6)])

    assert shares((1, 6), (2, 6), (3, 6), (4, 6)) == (0, 1)
    assert shares((0, 5), (0, 4), (0, 3), (0, 2)) == (1, 0)
    assert shares((0, 2), (2, 6), (3, 6), (4, 6)) == (0.25, 0.75)


def test_health_is_logged_and_changes_nothing(ctdist, tmp_path, model, text):
    command = ["refine", *stage_arguments("refine", model, text), "--steps", 4, "--batch-size", 3]
    command += ["--learning-rate", 0.01, "--checkpoint-every", 2, "--out"]
    ctdist(*command, tmp_path / "none", "--health-every", 0)
    ctdist(*command, tmp_path / "run", "--health-every", 2)
    assert "of spans branch left" in ctdist.log
    assert_same_run(tmp_path / "run", tmp_path / "none", exact=True)

    def health():
        records = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
        names = "left_branching", "right_branching", "agreement_with_start"
        return {row["step"]: [row[name] for name in names] for row in records if names[0] in row}

    found = health()
    assert list(found) == [1, 3, 4]
    assert found[1][2] == 1 > found[4][2]
    assert all(left + right == pytest.approx(1) for left, right, _ in found.values())
    # A resumed run still compares with the starting judge.
    for name in ("model", "checkpoints/step-000000004"):
        shutil.rmtree(tmp_path / "run" / name)
    ctdist(*command, tmp_path / "run", "--health-every", 2)
    assert health() == found


def test_the_bonus_fades_and_the_model_is_blended(ctdist, refused, tmp_path, model, text, monkeypatch):
    bonuses = []
    monkeypatch.setattr(refine, "find_trees", lambda *given: bonuses.append(given[1]) or find_trees(*given))
    command = ["refine", *stage_arguments("refine", model, text), "--steps", 4, "--batch-size", 2, "--fade"]
    command += ["--boundary-bonus", 0.4, "--learning-rate", 0.01, "--out", tmp_path / "run", "--blend"]
    assert "--blend must be at most 1" in refused(*command, 1.5)
    ctdist(*command, 0.25)
    assert bonuses == pytest.approx([0.4, 0.3, 0.2, 0.1])
    ctdist("export", tmp_path / "run", "--out", tmp_path / "last")
    first, last = weights(model), weights(tmp_path / "last")
    expected = {name: 0.25 * first[name] + 0.75 * last[name] for name in last}
    torch.testing.assert_close(weights(tmp_path / "run/model"), expected)
