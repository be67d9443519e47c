"""Judges and RNNGs as models of acceptability, and the ablations of real/fake training."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from conftest import sample_lines
from jobs import Job, assert_same_run, column, stage_arguments
from test_explain import judged
from test_rnng import SMALL, grammar_trees

from ctdist import load_generator
from ctdist.corpus import corruptions

WORDS = [line.lower().split()[:6] for line in sample_lines() if all(map(str.isalpha, line.split()[:6]))][:40]
SENTENCES = [" ".join(words) for words in WORDS]
GOOD = [Random(i).random() < 0.6 for i in range(40)]
FP32 = ["--precision", "fp32"]


@pytest.fixture
def cola(tmp_path):
    rows = (
        f"x01\t{good:d}\t{'*' * (not good)}\t{text.capitalize()}.\n"
        for good, text in zip(GOOD, SENTENCES, strict=True)
    )
    (tmp_path / "cola.tsv").write_text("".join(rows))
    return tmp_path / "cola.tsv"


def pairs(path, twins):
    path.write_text(
        "\n".join(json.dumps({"sentence_good": good, "sentence_bad": bad}) for good, bad in twins)
    )
    return path


def test_a_judge_scores_sentences_as_transformers_does(ctdist, model, tmp_path):
    (tmp_path / "in").write_text("\n".join([*(f"“{text.title()}.”" for text in SENTENCES), "?!"]))
    found = ctdist("score", "--model", model, *FP32, tmp_path / "in").split()
    assert list(map(float, found)) == pytest.approx(judged(model, [*SENTENCES, "? !"]), abs=2e-4)


def test_a_judge_learns_labelled_sentences_and_is_watched_as_it_does(ctdist, model, cola, tmp_path):
    training = [
        "realfake",
        "--encoder",
        model,
        "--judgments",
        cola,
        "--steps",
        13,
        "--learning-rate",
        3e-3,
        *FP32,
    ]
    training += ["--workers", 0, "--checkpoint-every", 12]
    ctdist(*training, "--out", tmp_path / "plain")
    ctdist(
        *training, "--acceptability", cola, "--acceptability-every", 5, "--out", run := tmp_path / "watched"
    )
    assert_same_run(run, tmp_path / "plain", exact=True)
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    watched = {record["step"]: record["matthews"] for record in records if "matthews" in record}
    assert list(watched) == [1, 6, 11, 13] and watched[13] > max(0.5, watched[1])

    ctdist("export", run / "checkpoints/step-000000012", "--out", tmp_path / "then")
    found = json.loads(ctdist("acceptability", "--model", tmp_path / "then", *FP32, "--json", cola))
    passed = np.array(judged(tmp_path / "then", SENTENCES)) > 0.5
    assert found["matthews"] == pytest.approx(np.corrcoef(passed, GOOD)[0, 1]) == watched[13]
    assert found["accuracy"] == pytest.approx(100 * (passed == GOOD).mean())


def test_ranks_share_the_watching(model, text, tmp_path):
    file = pairs(tmp_path / "pairs", zip(SENTENCES, SENTENCES[:0:-1], strict=False))
    command = ["realfake", *stage_arguments("realfake", model, text), "--steps", 2, "--acceptability", file]
    Job(*command, "--out", tmp_path / "one").finish()
    Job(*command, "--out", tmp_path / "two", ranks=2, backend="fsdp2").finish()
    assert column(tmp_path / "two", "accuracy") == column(tmp_path / "one", "accuracy")


def test_a_judge_picks_between_twins(ctdist, model, tmp_path):
    file = pairs(tmp_path / "pairs", zip(SENTENCES[:20], SENTENCES[20:], strict=True))
    good, bad = torch.tensor(judged(model, SENTENCES)).chunk(2)
    said = ctdist("acceptability", "--model", model, *FP32, file)
    assert said == f"{file}: accuracy {5 * (good > bad).sum():.1f}% on 20 pairs, of which 0 are tied\n"


def test_an_rnng_picks_between_twins_and_unknown_words_tie(ctdist, refused, cola, tmp_path):
    (tmp_path / "trees").write_text("\n".join(grammar_trees(200, 0)))
    given = [
        "--stage",
        "supervised",
        "--steps",
        40,
        "--learning-rate",
        0.03,
        "--out",
        run := tmp_path / "run",
    ]
    ctdist("rnng", "--trees", tmp_path / "trees", *SMALL, *given)
    twins = [("The cat saw a dog.", "Cat the a saw dog."), ("A bird ate the fish", "A ate bird fish the")] * 2
    assert all(good > bad for good, bad in map(load_generator(run).score, twins))
    file = pairs(tmp_path / "pairs", [*twins, ("the gnu runs", "the gnu run")])
    found = json.loads(ctdist("acceptability", "--model", run, "--json", file))
    assert found == {"file": str(file), "accuracy": 90, "pairs": 5, "ties": 1}
    assert "takes only pairs" in refused("acceptability", "--model", run, file, cola)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\tIt rose.\nyes\tIt fell.", "f:2: expected 0 or 1"),
        ("It rose.", "f:1: expected 0 or 1"),
        ('{"sentence_good": "It rose."}', "f:1: a minimal pair needs the text 'sentence_bad'"),
        ('{"sentence_good": "It rose.", "sentence_bad": " "}', "f:1: has no words"),
        ("\n", "f: no judgments"),
    ],
)
def test_a_bad_file_names_its_line(refused, model, tmp_path, monkeypatch, content, message):
    monkeypatch.chdir(tmp_path)
    Path("f").write_text(content)
    assert message in refused("acceptability", "--model", model, "f")


def test_only_the_chosen_corruptions_are_used(ctdist, refused, model, text, tmp_path):
    words, rng, bigrams = list("abcdefgh"), Random(0), corruptions.Bigrams([])
    fakes = [corruptions.corrupt(words, bigrams, rng, corruptions.chosen("swap, drop")) for _ in range(200)]
    assert {len(fake) for fake in fakes} == {5, 6, 7, 8}
    for fake in fakes:
        assert fake == sorted(fake) if len(fake) < 8 else sum(map(str.__ne__, fake, words)) == 2
    assert corruptions.corrupt(words[:3], bigrams, rng, ["drop"]) is None

    command = ["realfake", *stage_arguments("realfake", model, text), "--steps", 1, "--workers", 0]
    assert "unknown corruption 'mix'" in refused(*command, "--corruptions", "mix", "--out", tmp_path / "a")
    ctdist(*command, "--corruptions", "swap", "--out", tmp_path / "a")
    ctdist(*command, "--out", tmp_path / "b")
    assert column(tmp_path / "a", "loss") != column(tmp_path / "b", "loss")
