"""The CUDA paths against the processor's. All but the first need a GPU."""

import pytest
import torch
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

CUDA = torch.device("cuda")
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_variable_length_attention_is_called_as_torch_documents(monkeypatch):
    varlen = pytest.importorskip("torch.nn.attention.varlen")
    real = varlen.varlen_attn

    def by_sequence(query, key, value, edges, key_edges, longest, longest_key):
        shapes = [part.to("meta") for part in (query, key, value, edges, key_edges)]
        assert real(*shapes, longest, longest_key).shape == query.shape
        assert (edges.dtype, longest) == (torch.int32, edges.diff().max())
        parts = zip(
            *(part.transpose(0, 1).split(edges.diff().tolist(), 1) for part in (query, key, value)),
            strict=True,
        )
        return torch.cat(
            [torch.nn.functional.scaled_dot_product_attention(*part) for part in parts], 1
        ).transpose(0, 1)

    monkeypatch.setattr(varlen, "varlen_attn", by_sequence)
    batch = Batch.of([[0] * n for n in (3, 9, 4)], CPU)
    arguments = torch.randn(16, 3 * 2 * 8), None, batch, 2, 0.0
    torch.testing.assert_close(attention.variable(*arguments), attention.fused(*arguments))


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
