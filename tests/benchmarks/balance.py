"""Computes how even refinement's load is over ranks, from real sentences' tests. No model runs.

    python tests/benchmarks/balance.py [--text P ...] [--steps N]

A rank's load is the tokens that it scores, plus four times those that take gradient: a forward
pass, another under checkpointing, and a backward pass that costs two.
"""

import argparse
from random import Random

import numpy as np
import transformers

from ctdist.corpus import readers
from ctdist.corpus.normalize import normalize
from ctdist.judge.vocabulary import Vocabulary
from ctdist.options import SAMPLE_TEXT, InputOptions, RefineOptions
from ctdist.parsing import constituency
from ctdist.parsing.chart import cost, scorers_of
from ctdist.training.ranks import deal

RANKS = (2, 8, 32)
RECIPE = RefineOptions()


def loads(batch, sizes, ranks):
    """Each rank's load if whole sentences were dealt, and with tests shared as ctdist does."""
    scoring = np.array([tests.sum() for tests in sizes])
    gradient = np.array(
        [4 * min(RECIPE.tests_per_sentence, len(t)) * t.sum() / max(1, len(t)) for t in sizes]
    )
    whole = [(scoring + gradient)[hand].sum() for hand in deal([cost(len(words)) for words in batch], ranks)]
    tests = np.concatenate(sizes)
    shared = np.bincount(scorers_of(len(tests), ranks), tests, ranks)
    return whole, shared + [gradient[hand].sum() for hand in deal(list(map(len, batch)), ranks)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", nargs="+", default=[SAMPLE_TEXT])
    parser.add_argument("--model", default="FacebookAI/roberta-base", help="for its tokenizer")
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()

    encode = Vocabulary(transformers.AutoTokenizer.from_pretrained(options.model), 512).encode
    sentences = [
        words
        for passage in readers.read(options.text, InputOptions())
        for sentence in passage.sentences(prose=True)
        if RECIPE.min_words <= len(words := normalize(sentence.tokens).words) <= RECIPE.max_words
    ]
    rng, ratios = Random(0), []
    for _ in range(options.steps):
        batch = rng.sample(sentences, RECIPE.batch_size)
        sizes = [
            np.array([len(encode(test)) for test in constituency.build(words, constituency.plan(words))])
            for words in batch
        ]
        ratios.append([[max(way) / np.mean(way) for way in loads(batch, sizes, ranks)] for ranks in RANKS])
    print(f"Slowest rank over the mean rank: the mean of {options.steps} steps (the worst step)")
    print("ranks  whole sentences  shared tests")
    for ranks, mean, worst in zip(RANKS, np.mean(ratios, 0), np.max(ratios, 0), strict=True):
        print(f"{ranks:5}    {mean[0]:.3f} ({worst[0]:.3f})  {mean[1]:.3f} ({worst[1]:.3f})")


if __name__ == "__main__":
    main()
