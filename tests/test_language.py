"""Using an RNNG: its words, and `parse`, `score`, `sample` and `rerank`."""

import json
import math
import shutil
from pathlib import Path

import plain_rnng as plain
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from jobs import Job
from test_cky import all_trees
from test_cli import leaves
from test_rnng import arguments, trees_in

from ctdist import load, load_generator
from ctdist.corpus.normalize import normalize
from ctdist.corpus.tokens import tokenize
from ctdist.errors import InputError
from ctdist.generative import words
from ctdist.options import SAMPLE_TREES
from ctdist.trees import Tree

FP32 = ["--precision", "fp32"]


@pytest.fixture(scope="module")
def rnng(tmp_path_factory):
    out = tmp_path_factory.mktemp("rnng")
    Job(*arguments("--steps", 12, "--learning-rate", 0.03, "--q-learning-rate", 0.01, "--out", out)).finish()
    return out / "model"


@pytest.fixture(scope="module")
def parser(rnng):
    return load(rnng, "fp32")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("“Acme’s shares didn't rise 3.5%,” he said.", "acme 's shares did n't rise N % he said"),
        ("The investors' $1,200 (in 10-year notes)", "the investors N in N-year notes"),
        ("A firm - a big one - likes rock-n-roll", "a firm a big one likes rock-n-roll"),
        ("N N-year notes of the U.N. and Ann", "N N-year notes of the u.n. and ann"),
    ],
)
def test_the_generators_words(text, expected):
    assert words.leaves(normalize(tokenize(text)).words)[0] == expected.split()


def test_a_flat_tree_branches_right_and_marks_leave_no_bracket():
    (tree,) = trees_in(["(S (NP (T a) (T b) (T c) (T ,)) (T d) (NP (NP (T $) (T 5))) (T e) (T .))"])
    normalized = normalize(tree.words)
    spans = words.binary_spans(tree, normalized, words.leaves(normalized.words)[1])
    assert spans.tolist() == [[0, 6], [0, 3], [1, 3], [3, 6], [4, 6]]


def test_the_parse_is_the_best_tree_under_q_with_marks_and_spellings_back(parser):
    model = parser.generator.model
    for sentence in ("the company said it was N", "he and the zebras are in"):
        known = {word: number for number, word in enumerate(model.shape.vocabulary)}
        ids = torch.tensor([[known.get(word, 0) for word in sentence.split()]])
        scores = plain.span_scores(model, plain.embed(model, ids))[0]
        best = max(all_trees(0, 6), key=lambda spans: sum(scores[span] for span in spans))
        typed = sentence.title().replace("N", "1,024").split()
        assert parser.parse([typed]) == [Tree.from_spans(typed, best)]
        (marked,) = parser.parse([f"{typed[0]} {typed[1]}, {' '.join(typed[2:])}."])
        assert marked.keep([word not in ",." for word in marked.words]) == Tree.from_spans(typed, best)


@given(
    st.lists(
        st.sampled_from("The 7 , . ' \" 's - ( ) $ ? -- <unk> \u200b".split(" ")), min_size=1, max_size=7
    )
)
def test_any_tokens_get_a_tree_and_a_score(parser, tokens):
    (tree,) = parser.parse([tokens])
    assert list(tree.words) == tokens
    assert not any(a < c < b < d for _, a, b in tree.nodes for _, c, d in tree.nodes)
    assert -math.inf < parser.generator.score([tokens], 2)[0].log_probability < 0
    assert -math.inf < parser.generator.rerank([[tree]])[0][0][0] < 0


def test_trees_depend_on_neither_neighbours_nor_ranks(rnng, parser, text, tmp_path):
    lines = ["?!", *text.read_text().splitlines(), "the bank said so " * 1_000]
    (tmp_path / "in").write_text("\n".join(lines))
    job = Job("parse", "--model", rnng, *FP32, tmp_path / "in", ranks=2).finish()
    assert job.out.splitlines() == [str(parser.parse([line])[0]) for line in lines]


def test_perplexity_sums_the_sentences_scores(ctdist, rnng, text):
    command = ["score", "--model", rnng, *FP32, "--samples", 5, text]
    rows = [list(map(float, line.split("\t"))) for line in ctdist(*command, "--each").splitlines()]
    expected = load_generator(rnng, "fp32").score(text.read_text().splitlines(), 5)
    assert rows == [pytest.approx(score, abs=1e-3) for score in expected]
    nats, count, _ = map(sum, zip(*rows, strict=True))
    total = json.loads(ctdist(*command, "--json"))
    assert (total["perplexity"], total["sentences"]) == pytest.approx((math.exp(-nats / count), 33), rel=1e-4)
    assert f"perplexity {total['perplexity']:.2f} over 33 sentences" in ctdist(*command)


def test_samples_follow_from_the_seed(ctdist, rnng):
    first, again, other = (ctdist("sample", "--model", rnng, "--count", 5, "--seed", n) for n in (1, 1, 2))
    assert first == again != other
    assert len(leaves(first)) == 5


@pytest.mark.parametrize("kind", ["judge", "student", "rnng"])
def test_the_k_best_trees_start_with_the_parse(ctdist, rnng, model, tmp_path, kind):
    if kind == "student":
        ctdist(
            "distill", "--encoder", model, "--trees", SAMPLE_TREES, "--steps", 2, "--out", tmp_path / "run"
        )
    (tmp_path / "in").write_text("Prices fell\nThe old bank sold its shares, he said.\nIt was too late\n")
    folder = {"judge": model, "student": tmp_path / "run", "rnng": rnng}[kind]
    command = ["parse", "--model", folder, *FP32, tmp_path / "in"]
    lines = ctdist(*command, "--best", 7).splitlines()
    assert len(set(lines)) == len(lines) == 1 + 7 + 5
    assert [lines[i] for i in (0, 1, 8)] == ctdist(*command, "--exact").splitlines()


def test_reranking_picks_the_likeliest_candidate(ctdist, rnng, parser, tmp_path):
    model, tokens = parser.generator.model, "the of said it was".split()
    ids = torch.tensor([list(map(model.shape.vocabulary.index, tokens))] * 14)
    expected = sum(plain.joint(model, ids, plain.embed(model, ids), all_trees(0, 5))).tolist()
    trees = [Tree.from_spans(tokens, spans) for spans in all_trees(0, 5)]
    (ranked,) = parser.generator.rerank([trees])
    assert [score for score, _ in ranked] == pytest.approx(sorted(expected, reverse=True), abs=1e-4)
    assert ranked[0][1] == trees[expected.index(max(expected))]

    order = [str(tree) for _, tree in ranked]
    labelled = order[0].replace("(X", "(NP")
    (tmp_path / "a").write_text("\n".join([*order[:2:-1], *order[:2:-1], "(X (T Yes))"]))
    (tmp_path / "b").write_text("\r\n\r\n".join([labelled, labelled, "(S (UH Yes))"]))
    command = ["rerank", "--model", rnng, *FP32, tmp_path / "a"]
    assert ctdist(*command).splitlines() == [order[3], order[3], "(X (T Yes))"]
    assert ctdist(*command, tmp_path / "b").splitlines() == [labelled, labelled, "(X (T Yes))"]
    (tmp_path / "a").write_text("\n".join(order[i] for i in (5, 5, 2, 7, 1, 3)))
    assert ctdist(*command, "--best", 3).splitlines() == [order[2], order[1]]


def test_bad_input_gets_one_line(refused, rnng, parser, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {
        "a": "(X it rose)\n(X it fell)",
        "b": "(X it rose)",
        "c": "(X we rose)",
        "d": "",
    }.items():
        Path(name).write_text(content)
    Path("long").write_text("It rose\n" + "so " * 501)
    assert "b: ends after 1 sentences, but there is another at a:2" in refused(
        "rerank", "--model", rnng, "a", "b"
    )
    assert "c:1: has other tokens than b:1" in refused("rerank", "--model", rnng, "b", "c")
    assert "d: no sentences" in refused("score", "--model", rnng, "d")
    assert "long:2: 501 words, over" in refused("score", "--model", rnng, "long")
    assert "is a judge" in refused("sample", "--model", model)
    assert "--tests is for a judge" in refused("parse", "--model", rnng, "--tests", "it", "a")
    with pytest.raises(InputError, match="sentence 1: needs one tree or more"):
        parser.generator.rerank([[]])


@pytest.mark.parametrize("name", ["model.safetensors", "rnng.json"])
@pytest.mark.parametrize("missing", [False, True])
def test_a_damaged_model_is_refused(refused, rnng, text, tmp_path, name, missing):
    path = shutil.copytree(rnng, tmp_path / "model") / name
    path.unlink() if missing else path.write_bytes(path.read_bytes()[:-9])
    assert name in refused("parse", "--model", path.parent, text)
