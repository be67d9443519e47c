import json
import shutil
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
import transformers
from conftest import tiny_model
from hypothesis import given
from hypothesis import strategies as st
from jobs import EVERY_BACKEND, Job, assert_same_run
from test_cky import all_trees
from test_cli import leaves
from test_ensemble import random_spans, word_spans

from ctdist import cli, hardware, load
from ctdist.charts.inside import marginals
from ctdist.judge.scorer import Scorer
from ctdist.options import SAMPLE_TREES
from ctdist.student import model as student_model
from ctdist.student.loss import TreeLoss
from ctdist.student.model import Head, read
from ctdist.student.parser import TEMPERATURE
from ctdist.student.storage import load_encoder
from ctdist.trees import Tree

CPU = torch.device("cpu")
SENTENCES = [line.split() for line in ("by noon , the market paid $ 5", "zqxj fell", "we left early today")]


def arguments(model, *more):
    return ["distill", "--trees", SAMPLE_TREES, "--encoder", model, "--precision", "fp32", *more]


@pytest.fixture(scope="module")
def student(model, tmp_path_factory):
    out = tmp_path_factory.mktemp("student")
    assert cli.main(list(map(str, arguments(model, "--steps", 10, "--out", out)))) == 0
    return out / "model"


@pytest.fixture(scope="module")
def parser(student):
    return load(student, "fp32")


def shares_by_enumeration(chart):
    trees = all_trees(0, len(chart) - 1)
    totals = np.array([sum(chart[span] for span in tree) for tree in trees], float)
    total, shares = np.logaddexp.reduce(totals), np.zeros_like(chart, float)
    for tree, own in zip(trees, totals, strict=True):
        for span in tree:
            shares[span] += np.exp(own - total)
    return total, shares


@pytest.mark.parametrize("scale", [1, 500])
@pytest.mark.parametrize("n", range(1, 8))
def test_marginals_match_enumeration(n, scale):
    chart = np.random.default_rng(n).normal(size=(n + 1, n + 1)) * scale
    for found, expected in zip(marginals(chart), shares_by_enumeration(chart), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "precision"),
    [("roberta", "fp32"), ("bert", "fp32"), ("electra", "fp32"), ("modernbert", "fp32"), ("roberta", "int8")],
)
def test_word_states_match_plain_transformers(tmp_path, kind, precision):
    if precision == "int8" and not hardware.has_int8(CPU):
        pytest.skip("needs AVX2")
    tiny_model(tmp_path, kind, dropout=0.1, layers=3)
    plain, tokenizer = (
        transformers.AutoModel.from_pretrained(tmp_path),
        transformers.AutoTokenizer.from_pretrained(tmp_path),
    )
    encoder = Scorer(load_encoder(str(tmp_path), None), hardware.choose(precision, CPU))
    for words, reading in zip(SENTENCES, read(encoder, SENTENCES, list), strict=True):
        inputs = tokenizer(" ".join(words), return_tensors="pt")
        states = plain(**inputs, output_hidden_states=True).hidden_states[2][0]
        states = getattr(plain, "final_norm", torch.nn.Identity())(states)
        firsts = [len(tokenizer.encode(" ".join(words[:i]))) - 1 for i in range(len(words))]
        expected = torch.stack([part.mean(0) for part in states.tensor_split([*firsts, -1])])
        torch.testing.assert_close(reading.rows, expected, rtol=0, atol=0.2 if precision == "int8" else 1e-4)


def test_the_loss_and_its_gradient_match_enumeration(parser):
    readings, head = read(parser.scorer, SENTENCES, list), Head(32).eval()
    # Flat, trivial and binary.
    targets = [{(0, 2), (2, 6)}, set(), {(0, 2), (2, 4)}]
    expected = 0
    for reading, target in zip(readings, targets, strict=True):
        chart = head([reading]).view(len(reading.units) + 1, -1)
        trees = all_trees(0, len(reading.units))
        chances = torch.stack([sum(chart[span] for span in tree) for tree in trees]).softmax(0)
        expected -= chances[[target <= set(tree) for tree in trees]].sum().log() / 3
    loss = TreeLoss(readings, [np.array(list(target), int) for target in targets], 1 / 3)
    found = sum(part(head, CPU) for part in loss.split(10))
    torch.testing.assert_close(found, expected)
    weights = list(head.parameters())
    torch.testing.assert_close(torch.autograd.grad(found, weights), torch.autograd.grad(expected, weights))


def test_the_tree_has_the_most_expected_spans(parser):
    words = "the market had fallen by noon today".split()
    chart = parser.head(read(parser.scorer, [words], list)).detach().view(8, 8).numpy()
    _, shares = shares_by_enumeration(chart / TEMPERATURE)
    best = max(all_trees(0, 7), key=lambda tree: sum(shares[span] for span in tree))
    assert word_spans(parser.parse([words])[0]) == set(best)


def test_a_student_learns_a_rule_from_noisy_trees(ctdist, tmp_path, model):
    rng = Random(0)

    def sentence():
        """Phrases of "the" and a noun, and single verbs, joined to the right."""
        phrases = [rng.choice([["the", "market"], ["the", "bank"], ["said"], ["was"]]) for _ in range(5)]
        edges = np.cumsum([0, *map(len, phrases)]).tolist()
        spans = [(a, b) for a, after in pairwise(edges) for b in (after, edges[-1]) if b - a > 1]
        return Tree.from_spans([word for phrase in phrases for word in phrase], spans)

    clean = [sentence() for _ in range(340)]
    noisy = [
        Tree.from_spans(t.words, random_spans(rng, 0, len(t.words))) if i % 2 else t
        for i, t in enumerate(clean[40:])
    ]
    (tmp_path / "trees").write_text("\n".join(map(str, noisy)))
    ctdist(
        "distill",
        "--trees",
        tmp_path / "trees",
        "--encoder",
        model,
        "--steps",
        120,
        "--learning-rate",
        0.01,
        "--out",
        tmp_path / "run",
    )
    found = load(tmp_path / "run").parse([tree.words for tree in clean[:40]])
    right = sum(len(word_spans(a) & word_spans(b)) for a, b in zip(found, clean, strict=False))
    assert right > 0.9 * sum(len(word_spans(tree)) for tree in found)


@given(
    st.lists(
        st.sampled_from("The cat , . ' \" 's - ( ) $ ? -- <s> \u200b".split(" ")), min_size=1, max_size=7
    )
)
def test_any_tokens_get_a_tree_that_holds_them(parser, tokens):
    (tree,) = parser.parse([tokens])
    assert list(tree.words) == tokens
    assert not any(a < c < b < d for _, a, b in tree.nodes for _, c, d in tree.nodes)


def test_a_hyphen_joins_tokens_and_a_dash_does_not(parser):
    def brackets(tree):
        return [tree.words[start:end] for _, start, end in tree.nodes]

    tokens, typed = parser.parse(["we left - she stayed".split(), "we left - she stayed"])
    assert ("left", "-", "she") in brackets(tokens)
    assert typed.nodes == parser.parse(["we left -- she stayed"])[0].nodes


def test_trees_depend_on_neither_neighbours_nor_ranks(student, parser, text, tmp_path):
    lines = ["?!", *text.read_text().splitlines(), "the bank said so " * 1_000]
    (tmp_path / "in").write_text("\n".join(lines))
    job = Job("parse", "--model", student, "--precision", "fp32", tmp_path / "in", ranks=3).finish()
    assert job.out.splitlines() == [str(parser.parse([line])[0]) for line in lines]
    assert job.out.splitlines()[-1].count("(X") == 3_999


def test_a_resumed_run_equals_an_unbroken_one(ctdist, model, tmp_path):
    command = arguments(model, "--steps", 6, "--checkpoint-every", 3, "--out")
    ctdist(*command, tmp_path / "whole")
    broken = shutil.copytree(
        tmp_path / "whole", tmp_path / "broken", ignore=shutil.ignore_patterns("model", "step-*6")
    )
    ctdist(*command, broken)
    assert "after step 3" in ctdist.log
    assert_same_run(broken, tmp_path / "whole", exact=True)
    ctdist("export", broken, "--out", tmp_path / "exported")
    assert ctdist("parse", "--model", tmp_path / "exported", SAMPLE_TREES) == ctdist(
        "parse", "--model", broken, SAMPLE_TREES
    )


def no_dropout(_):
    student_model._DROPOUT = 0.0


@pytest.mark.parametrize("backend", EVERY_BACKEND)
def test_ranks_compute_the_same_update(model, tmp_path, backend):
    # The last batch of each epoch leaves a rank with nothing.
    command = arguments(
        model, "--steps", 5, "--limit", 9, "--batch-size", 4, "--learning-rate", 1e-4, "--out"
    )
    Job(*command, tmp_path / "one", prepare=no_dropout).finish()
    Job(
        *command, tmp_path / "two", "--micro-batch-tokens", 20, ranks=2, backend=backend, prepare=no_dropout
    ).finish()
    assert_same_run(tmp_path / "two", tmp_path / "one")


def test_the_folder_needs_no_other_and_holds_a_plain_encoder(ctdist, student, model, tmp_path):
    moved = shutil.copytree(student, tmp_path / "moved")
    assert leaves(ctdist("parse", "--model", moved, SAMPLE_TREES)) == leaves(Path(SAMPLE_TREES).read_text())
    assert json.loads((moved / "ctdist.json").read_text())["format_version"] == 1
    kept, source = (
        transformers.AutoModel.from_pretrained(*given[:1], variant=given[1])
        for given in ((moved, "encoder"), (model, None))
    )
    torch.testing.assert_close(kept.encoder.state_dict(), source.encoder.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["model.safetensors", "model.encoder.safetensors"])
@pytest.mark.parametrize("missing", [False, True])
def test_a_damaged_student_is_refused(refused, student, text, tmp_path, name, missing):
    path = shutil.copytree(student, tmp_path / "model") / name
    path.unlink() if missing else path.write_bytes(path.read_bytes()[:-9])
    assert name in refused("parse", "--model", path.parent, text)


def test_bad_commands_get_one_line(refused, student, model, text, tmp_path):
    out = ["--out", tmp_path / "run"]
    assert f"{text}:1: " in refused("distill", "--trees", text, "--encoder", model, *out)
    assert "--layers is 3, but" in refused(*arguments(model, "--layers", 3, *out))
    assert "no sentences of 90 to 100 words" in refused(*arguments(model, "--min-words", 90, *out))
    assert "is a student" in refused(*arguments(student, *out))
    assert "is a student" in refused("realfake", "--encoder", student, *out)
    assert "is a student" in refused("refine", "--model", student, "--sentences", text, *out)
    assert "--tests is for a judge" in refused("parse", "--model", student, "--tests", "it", text)
    assert not list(tmp_path.iterdir())
