"""int8 scoring against plain transformers and torch."""

import os
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import tiny_model
from test_scoring import CPU, SENTENCES, plain

from ctdist import hardware
from ctdist.errors import InputError
from ctdist.judge import attention
from ctdist.judge.batch import Batch
from ctdist.judge.int8 import kernels as int8
from ctdist.judge.int8 import loops
from ctdist.judge.scorer import Scorer
from ctdist.judge.storage import load_judge

pytestmark = pytest.mark.skipif(not hardware.has_int8(CPU), reason="needs x86 with AVX2")


def error(judge):
    """The root-mean-square error in log odds, as a share of their spread."""
    expected = plain(judge, SENTENCES).detach().numpy()
    found = Scorer(judge, hardware.choose("int8", CPU)).log_odds(SENTENCES)
    return np.sqrt(np.mean((found - expected) ** 2)) / expected.std()


@pytest.mark.parametrize(("kind", "layers"), [("roberta", 3), ("roberta", 1), ("bert", 2)])
def test_scores_are_close(tmp_path, kind, layers):
    assert 1e-4 < error(load_judge(tiny_model(tmp_path, kind, dropout=0.1, layers=layers))) < 0.1


@torch.no_grad()
def test_an_outlying_input_does_not_drown_the_others(model):
    judge = load_judge(model)
    for layer in judge.classifier.roberta.encoder.layer:
        # Channel 3 of the attention's output grows a hundredfold, and the function stays the same.
        layer.attention.self.value.weight[3] *= 100
        layer.attention.self.value.bias[3] *= 100
        layer.attention.output.dense.weight[:, 3] /= 100
    assert error(judge) < 0.1


def test_a_score_does_not_depend_on_its_batch(model):
    scorer = Scorer(load_judge(model), hardware.choose("int8", CPU))
    alone = np.concatenate([scorer.log_odds([words]) for words in SENTENCES])
    np.testing.assert_allclose(scorer.log_odds(SENTENCES), alone, atol=2e-6)


def test_loading_takes_new_weights_and_leaves_them_unchanged(model):
    judge, machine = load_judge(model), hardware.choose("int8", CPU)
    scorer = Scorer(judge, machine)
    before = scorer.log_odds(SENTENCES)
    with torch.no_grad():
        judge.classifier.roberta.encoder.layer[0].intermediate.dense.weight.neg_()
    kept = {name: weight.clone() for name, weight in judge.state_dict().items()}
    scorer.load(judge.classifier.named_parameters())
    after = scorer.log_odds(SENTENCES)
    assert np.abs(after - before).max() > 0.1
    np.testing.assert_array_equal(after, Scorer(judge, machine).log_odds(SENTENCES))
    torch.testing.assert_close(dict(judge.state_dict()), kept, atol=0, rtol=0)


@pytest.mark.parametrize("size", [5, 64])
@pytest.mark.parametrize("firsts", [False, True])
def test_attention_matches_torch(size, firsts):
    torch.manual_seed(0)
    batch = Batch.of([[0] * n for n in (1, 2, 3, 4, 5, 17, 70)], CPU)
    projected = 2 * torch.randn(len(batch.ids), (3 - firsts) * 3 * size)
    arguments = projected, torch.randn(7, 3 * size) if firsts else None, batch, 3, 0.0
    torch.testing.assert_close(
        int8.KERNELS.attend(*arguments), attention.fused(*arguments), atol=1e-3, rtol=0
    )


def test_gelu_matches_torch():
    values = torch.cat([torch.linspace(-12, 12, 999), torch.tensor([-1e4, 1e4])])
    zeros = np.zeros(len(values), np.float32)
    products = loops.Products(values[None].numpy().copy(), np.float32([[0, 1]]), zeros, zeros)
    np.testing.assert_allclose(loops.decode(products, True)[0], torch.nn.functional.gelu(values), atol=1e-5)


def test_other_encoders_score_without_it(tmp_path):
    judge, machine = load_judge(tiny_model(tmp_path, "electra")), hardware.choose("int8", CPU)
    np.testing.assert_array_equal(
        Scorer(judge, machine).log_odds(SENTENCES),
        Scorer(judge, replace(machine, int8=False)).log_odds(SENTENCES),
    )


def test_only_auto_and_int8_bring_it_and_only_where_it_is_native(monkeypatch):
    assert [hardware.choose(p, CPU).int8 for p in ("auto", "int8", "bf16", "fp32")] == [
        True,
        True,
        False,
        False,
    ]
    assert not hardware.choose("auto", CPU, "basic").int8
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    machine = hardware.choose("auto", CPU)
    assert (machine.int8, machine.dtype) == (False, torch.float32)
    with pytest.raises(InputError, match="AVX2"):
        hardware.choose("int8", CPU)


def test_scoring_leaves_the_thread_counts_as_they_were(model):
    counts = [torch.get_num_threads()]
    Scorer(load_judge(model), hardware.choose("auto", CPU)).log_odds(SENTENCES)
    later = threading.Thread(target=lambda: counts.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert counts == [torch.get_num_threads()] * 2


@pytest.mark.slow
def test_sums_do_not_overflow_without_vnni():
    tests = [f"{__file__}::{test.__name__}" for test in (test_scores_are_close, test_products_are_exact)]
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *tests], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_products_are_exact():
    torch.manual_seed(0)
    weights = (
        torch.randint(2, (96, 768), dtype=torch.int8)
        * 127
        * torch.tensor([1, -1] * 48, dtype=torch.int8)[:, None]
    )
    levels = torch.randint(2, (48, 768), dtype=torch.uint8) * int8.top_level()
    expected = levels.double() @ weights.double().T
    torch.testing.assert_close(int8.Weights(weights, torch.ones(96)).times(levels).double(), expected)
