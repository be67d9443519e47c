"""What a release wrote still opens. The files in stored/ are never regenerated.

stored/version-1 is from 0.1.0: `start` refined into `model`, and that run as if killed before its last save.
stored/pipeline-1 is the settings of a quickstart of 0.2.0, and stored/student-1 is a student of 0.3.0.
stored/rnng-1 is from 0.4.0: a model, and its run as if killed in the second stage.
stored/grammar-1.pcfg is a lexicalised grammar of 0.4.0, which test_treebank_grammar.py opens.
"""

import shutil
from pathlib import Path

import pytest
import torch
from jobs import column, weights

from ctdist import load
from ctdist.corpus.shards import Shards
from ctdist.corpus.tokens import tokenize

STORED = Path(__file__).parent / "stored"
PIPELINE = "run --model start --corpus text.txt --gold trees.txt --refine.steps 1 --refine.min-words 3"
REFINE = (
    "refine --model start --sentences shards --steps 4 --batch-size 3 --learning-rate 1e-3 "
    "--decode-bonus 0.1 --precision fp32 --exact --out run"
)
RNNG = (
    "rnng --trees trees.txt --validation text.txt --width 6 --q-width 4 --steps 4 --batch-size 3 "
    "--validate-every 2 --dropout 0 --learning-rate 0.03 --precision fp32 --out rnng"
)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "version-1", tmp_path / "stored"))


def test_shards_open():
    assert list(Shards(Path("shards"))) == list(map(tokenize, Path("text.txt").read_text().splitlines()))


def test_a_model_gives_its_trees(ctdist):
    found = ctdist(
        "parse", "--model", "model", "--precision=fp32", "--exact", "--boundary-bonus=0", "text.txt"
    )
    assert found == Path("trees.txt").read_text()
    assert load("model").boundary_bonus == 0.1


def test_a_run_resumes_to_its_model(ctdist):
    losses = column(Path("run"), "loss")
    ctdist(*REFINE.split())
    assert "after step 2" in ctdist.log
    assert column(Path("run"), "loss") == pytest.approx(losses, abs=1e-5)
    torch.testing.assert_close(weights(Path("run/model")), weights(Path("model")), atol=1e-4, rtol=0)


def test_a_student_gives_its_trees(ctdist):
    found = ctdist("parse", "--model", STORED / "student-1/model", "--precision=fp32", "text.txt")
    assert found == (STORED / "student-1/trees.txt").read_text()


def test_an_rnng_gives_its_trees_and_scores(ctdist):
    given = ["--model", STORED / "rnng-1/model", "--precision=fp32", "text.txt"]
    assert ctdist("parse", *given) == (STORED / "rnng-1/trees.txt").read_text()
    found, expected = ctdist("score", "--each", *given), (STORED / "rnng-1/scores.txt").read_text()
    assert list(map(float, found.split())) == pytest.approx(list(map(float, expected.split())), abs=0.1)


def test_an_rnng_run_resumes_to_its_model(ctdist):
    shutil.copytree(STORED / "rnng-1/run", "rnng")
    ctdist(*RNNG.split())
    assert "after step 2" in ctdist.log
    torch.testing.assert_close(
        weights(Path("rnng/model")), weights(STORED / "rnng-1/model"), atol=1e-4, rtol=0
    )


def test_a_pipeline_resumes_as_the_changelog_says(ctdist):
    shutil.copytree(STORED / "pipeline-1", "pipeline")
    ctdist(
        *PIPELINE.split(),
        "--out",
        "pipeline",
        "--until",
        "refine",
        "--tests",
        "null",
        "--punctuation-penalty",
        "null",
    )
    assert column(Path("pipeline/refine"), "step") == [1]
