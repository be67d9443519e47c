"""What a release wrote still opens. The files in stored/ are never regenerated.

stored/version-1 is from 0.1.0: `start` refined into `model`, and that run as if killed before its last save.
"""

import shutil
from pathlib import Path

import pytest
import torch
from jobs import column, weights

from ctdist import load
from ctdist.corpus.shards import Shards
from ctdist.corpus.tokens import tokenize

REFINE = (
    "refine --model start --sentences shards --steps 4 --batch-size 3 --learning-rate 1e-3 "
    "--decode-bonus 0.1 --precision fp32 --exact --out run"
)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/version-1", tmp_path / "stored"))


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
