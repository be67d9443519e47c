"""The CUDA paths against the processor's. All but the first need a GPU, and `pytest --gpu`."""

import shutil

import pytest
import torch
from conftest import sample_lines, tiny_model
from safetensors.torch import load_file
from test_scoring import CPU, SENTENCES, plain

from ctdist import hardware
from ctdist.generative.language import LanguageModel
from ctdist.judge import attention
from ctdist.judge.batch import Batch
from ctdist.judge.scorer import Scorer
from ctdist.judge.storage import load_judge
from ctdist.models import load_parser
from ctdist.options import SAMPLE_TREES, ParseOptions
from ctdist.realfake import Examples
from ctdist.training.ranks import join
from ctdist.training.replay import Replaying
from ctdist.training.task import Task

CUDA = torch.device("cuda")
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and --gpu")


def examples(judge, count):
    sequences = [judge.vocabulary.encode(line.lower().split()) for line in sample_lines()[:count]]
    return Examples(sequences, [number % 3 == 0 for number in range(count)], 1 / count)


@pytest.mark.parametrize("sequences", [1, 6, 7, 64])
def test_fillers_round_a_pass_s_shapes_and_change_nothing(model, sequences):
    judge = load_judge(model)
    loss = examples(judge, sequences)
    tensors = list(map(torch.from_numpy, loss.arrays()))
    batch = Batch(*tensors[1:])
    assert (len(batch.ids) % 64, batch.mask.shape[0] % 8, batch.mask.shape[1] % 64) == (0, 0, 0)
    filled, bare = (
        [value, *torch.autograd.grad(value, list(judge.parameters()))]
        for value in (loss.of(judge, *tensors), loss(judge, CPU))
    )
    torch.testing.assert_close(filled, bare, rtol=1e-3, atol=1e-4)


@gpu
@pytest.mark.parametrize("only_firsts", [False, True])
def test_unpadded_attention_agrees_with_padded(only_firsts):
    torch.manual_seed(0)
    batch, found = Batch.of([[0] * n for n in (3, 150, 1, 40)], CUDA), []
    given = [torch.randn(194, (3 - only_firsts) * 128, device=CUDA), torch.randn(4, 128, device=CUDA)]
    for attend, dtype in ((attention.variable, torch.bfloat16), (attention.plain, torch.float32)):
        inputs = [part.to(dtype).requires_grad_() for part in given[: 1 + only_firsts]]
        out = attend(inputs[0], inputs[1] if only_firsts else None, batch, 2, 0.0)
        found.append([part.float() for part in (out, *torch.autograd.grad(out.square().sum(), inputs))])
    for ours, exact in zip(*found, strict=True):
        assert (ours - exact).norm() < 0.02 * exact.norm()


@gpu
def test_replayed_passes_are_the_passes_that_they_stand_for(tmp_path):
    judge, machine = load_judge(tiny_model(tmp_path, dropout=0.1)), hardware.choose("auto", CUDA)
    if not machine.graphs:
        pytest.skip("needs bf16")
    judge.train_on(machine)
    backend = Replaying(Task("", judge, judge.classifier, {}, 0, None, None, None), join(), machine)
    first = examples(judge, 20)
    flipped = Examples(first.sequences[::-1], [not real for real in first.real], 0.5)

    def passed(loss, seed):
        backend.forget()
        torch.manual_seed(seed)
        return [backend.backward(loss, True).clone(), *(weight.grad.clone() for weight in judge.parameters())]

    eager = passed(first, 0)
    assert not backend.graphs
    others = [passed(flipped, 0), passed(first, 1)]
    assert len(backend.graphs) == 1
    torch.testing.assert_close(passed(first, 0), eager)
    assert all(other[0] != eager[0] for other in others)


@gpu
def test_a_resumed_run_repeats_an_unbroken_one(ctdist, tmp_path):
    encoder, weights = tiny_model(tmp_path / "encoder", dropout=0.1), []
    arguments = "realfake", "--encoder", encoder, "--steps", 60, "--checkpoint-every", 30, "--out"
    for _ in range(2):
        ctdist(*arguments, tmp_path / "run")
        weights.append(load_file(tmp_path / "run/model/model.safetensors"))
        shutil.rmtree(tmp_path / "run/model")
        shutil.rmtree(max((tmp_path / "run/checkpoints").iterdir()))
    assert "after step 30" in ctdist.log
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("auto", 0.15)])
def test_scores_agree(model, precision, tolerance):
    judge = load_judge(model)
    found = Scorer(judge, hardware.choose(precision, CUDA)).log_odds(SENTENCES)
    assert found == pytest.approx(plain(judge, SENTENCES).detach().numpy(), abs=tolerance)


@gpu
def test_a_pass_never_waits_for_the_device(model):
    judge, machine = load_judge(model).to(CUDA).train(), hardware.choose("auto", CUDA)
    scorer, sequences = Scorer(judge, machine), list(map(judge.vocabulary.encode, SENTENCES))
    torch.cuda.set_sync_debug_mode("error")
    try:
        log_odds = scorer._score(sequences)
        with machine.autocast():
            loss = Examples(sequences, [True] * len(sequences), 1.0)(judge, CUDA)
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert log_odds.isfinite().all() and all(weight.grad.isfinite().all() for weight in judge.parameters())


@gpu
def test_a_student_trained_on_the_device_parses_alike_off_it(ctdist, model, tmp_path):
    ctdist("distill", "--encoder", model, "--trees", SAMPLE_TREES, "--steps", 20, "--out", tmp_path)
    on, off = (
        load_parser(tmp_path, hardware.choose("fp32", device), ParseOptions()) for device in (CUDA, CPU)
    )
    assert on.parse(SENTENCES) == off.parse(SENTENCES)


@gpu
def test_an_rnng_trained_on_the_device_scores_alike_off_it(ctdist, tmp_path):
    ctdist("rnng", "--trees", SAMPLE_TREES, "--steps", 20, "--out", tmp_path)
    on, off = (LanguageModel.load(tmp_path, hardware.choose("fp32", device)) for device in (CUDA, CPU))
    assert on.perplexity(SENTENCES) == pytest.approx(off.perplexity(SENTENCES), rel=0.02)
    assert len(list(on.sample(5))) == 5
