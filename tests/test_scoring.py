"""The fast path against plain transformers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from conftest import sample_lines, tiny_model

from ctdist import hardware
from ctdist.corpus.normalize import normalize
from ctdist.corpus.tokens import tokenize
from ctdist.judge.batch import Batch, under_budget
from ctdist.judge.dropout import dropout
from ctdist.judge.scorer import Scorer
from ctdist.judge.storage import load_encoder, load_judge
from ctdist.judge.vocabulary import Vocabulary

SENTENCES = [normalize(tokenize(line)).words for line in sample_lines()[::25]] + [
    ["café", "中文", ":-)"],
    ["a"],
]
CPU = torch.device("cpu")


def plain(judge, sentences):
    inputs = judge.tokenizer([" ".join(words) for words in sentences], padding=True, return_tensors="pt")
    logits = judge.classifier(**inputs).logits
    return logits[:, 1] - logits[:, 0]


@pytest.mark.parametrize(
    ("kind", "layers"), [("roberta", 3), ("roberta", 1), ("bert", 2), ("xlm-roberta", 2), ("electra", 2)]
)
@pytest.mark.parametrize("onednn", [False, True] if torch.backends.mkldnn.is_available() else [False])
@pytest.mark.parametrize("budget", [30, 5000])
def test_scores_agree(tmp_path, kind, layers, onednn, budget):
    judge = load_judge(tiny_model(tmp_path, kind, dropout=0.1, layers=layers))
    expected = plain(judge, SENTENCES).detach().numpy()
    machine = replace(hardware.choose("fp32", CPU), onednn=onednn, scoring_tokens=budget)
    assert expected.std() > 0.05
    np.testing.assert_allclose(Scorer(judge.train(), machine).log_odds(iter(SENTENCES)), expected, atol=2e-5)
    assert judge.classifier.training


def test_bf16_is_close(model):
    judge = load_judge(model)
    found = Scorer(judge, hardware.choose("bf16")).log_odds(SENTENCES)
    assert 0 < np.abs(found - plain(judge, SENTENCES).detach().numpy()).max() < 0.15
    assert judge.classifier.dtype == torch.float32


@pytest.mark.parametrize("kind", ["roberta", "bert"])
@pytest.mark.parametrize("attention", ["fused", "plain"])
def test_training_gradients_agree(tmp_path, kind, attention):
    judge = load_judge(tiny_model(tmp_path, kind)).train()
    judge.train_on(replace(hardware.choose("fp32", CPU), attention=attention))
    weights = list(judge.parameters())
    batch = Batch.of([judge.vocabulary.encode(words) for words in SENTENCES], CPU)
    found = torch.autograd.grad(judge(batch).square().mean(), weights)
    expected = torch.autograd.grad(plain(judge, SENTENCES).square().mean(), weights)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5, 1.0])
def test_dropout_drops_its_share_and_scales_the_rest(rate):
    torch.manual_seed(0)
    values = torch.ones(50_001, 4, requires_grad=True)
    dropped = dropout(values, rate)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert dropped.max().item() == pytest.approx(1 / (1 - rate) if rate < 1 else 0)
    torch.testing.assert_close(torch.autograd.grad(dropped.sum(), values)[0], dropped)


def test_dropout_follows_the_config(tmp_path):
    judge = load_judge(tiny_model(tmp_path, dropout=0.1)).train()
    batch = Batch.of([judge.vocabulary.encode(SENTENCES[0])], CPU)
    assert judge(batch) != judge(batch)


def test_wordpiece_ids_agree():
    pieces = "[PAD] [UNK] [CLS] [SEP] [MASK] a the cat ##s , ' s".split()
    tokenizer = transformers.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)})
    words = "the cats , dog 's".split()
    assert Vocabulary(tokenizer, 512).encode(words) == tokenizer.encode(" ".join(words))


def test_control_tokens_stay_text_and_length_is_capped(model):
    judge = load_judge(model)
    ids = judge.vocabulary.encode(["<s>", "<pad>", "</s>"] * 100)
    assert len(ids) == 128
    assert set(ids[1:-1]).isdisjoint(judge.tokenizer.all_special_ids)
    assert ids[-1] == judge.tokenizer.sep_token_id


def test_groups_respect_the_budget():
    sizes = [5, 30, 1, 7, 7, 3, 12]
    groups = list(under_budget(sizes, 14))
    assert sorted(i for group in groups for i in group) == list(range(7))
    assert all(len(group) == 1 or sum(sizes[i] for i in group) <= 14 for group in groups)


@pytest.mark.parametrize(("capability", "expected"), [((3, 7), False), ((7, 5), False), ((8, 0), True)])
def test_gpu_precision_follows_compute_capability(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert (hardware.choose("auto", torch.device("cuda")).dtype == torch.bfloat16) == expected


@pytest.mark.slow
def test_a_pretrained_encoder_agrees():
    judge = load_encoder("distilbert/distilroberta-base")
    found = Scorer(judge, hardware.choose("fp32")).log_odds(SENTENCES)
    np.testing.assert_allclose(found, plain(judge, SENTENCES).detach().numpy(), atol=1e-4)
