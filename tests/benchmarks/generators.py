"""The sides that take URNNG steps: 16 sentences, 8 samples each, and the update."""

import sys
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from harness import NoSentenceError, Work, corpus, machine
from judges import default_caches

from ctdist.generative.loss import ElboLoss
from ctdist.generative.model import Rnng, Shape
from ctdist.generative.storage import find_rnng, load_rnng
from ctdist.generative.words import Reader, leaves

sys.path.append(str(Path(__file__).parent.parent))
import plain_rnng

BATCH, SAMPLES = 16, 8


def _model(options, paper):
    """A random q spreads its samples widest, so that they share least."""
    torch.manual_seed(0)
    if options.rnng and not paper:
        return load_rnng(find_rnng(options.rnng), 0.2)[0].train()
    words = [f"w{number}" for number in range(10_000)]
    return Rnng(Shape(words, 650, 256), 0.5) if paper else Rnng(Shape(words, 256, 128), 0.2)


def _batches(options, words, model):
    """Each is of one length, and lengths are as common as in the text."""
    low, _, high = words.partition("-")
    held, batches = defaultdict(list), []
    for sentence in filter(None, corpus(*options.text)):
        if int(low) <= (length := len(leaves(sentence)[0])) <= int(high or low):
            held[length].append(sentence)
    if not held:
        raise NoSentenceError(f"the text has no sentence of {words} words")
    lengths = sorted(length for length, own in held.items() for _ in own)
    reader = Reader(model.shape.vocabulary, None, machine(options.precision))
    for step in range(count := 2 * options.steps):
        own = held[lengths[(2 * step + 1) * len(lengths) // (2 * count)]]
        batches.append(reader([own[(BATCH * step + i) % len(own)] for i in range(BATCH)]))
    return batches


def _steps(model, batches, loss_of):
    optimizer, rng = torch.optim.Adam(model.parameters(), 1e-9, fused=True), np.random.default_rng(0)

    def call():
        for batch in batches:
            loss_of(batch, [rng.random((SAMPLES, len(one.ids) - 1)) for one in batch]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
            optimizer.zero_grad()
        return Work(BATCH * len(batches), "sentences")

    call()
    return call


def ours(paper, options, words):
    """Lengths are mixed in a batch, as in training."""
    hardware = machine(options.precision)
    model = _model(options, paper).to(hardware.device)
    batches = _batches(options, words, model)
    mixed = [one for batch in batches for one in batch]

    def loss_of(batch, draws):
        with hardware.autocast():
            return ElboLoss(batch, draws, 1 / BATCH)(model, hardware.device)

    return _steps(model, [mixed[i :: len(batches)] for i in range(len(batches))], loss_of)


def plain(paper, autocast, options, words):
    default_caches()
    hardware = machine(options.precision)
    model = _model(options, paper).to(hardware.device)

    def loss_of(batch, draws):
        ids = torch.tensor(np.stack([one.ids for one in batch]), device=hardware.device)
        with hardware.autocast() if autocast else nullcontext():
            return plain_rnng.elbo_loss(model, ids, np.stack(draws)) / BATCH

    return _steps(model, _batches(options, words, model), loss_of)
