"""Times chart scoring beside tuned plain transformers, on the same tests in one run.

    python tests/benchmarks/scoring.py [--model NAME_OR_DIR] [--text P ...] [--words 10 20 40]

The baseline gets every advantage short of rewriting the model: our precision, equal-length
batches of about 1,024 tokens, and its tests built and tokenised before the clock starts.
Our time includes building the tests.
"""

import argparse
import copy
import statistics
import time
from itertools import chain, groupby

import numpy as np
import torch

from ctdist import hardware
from ctdist.corpus import readers
from ctdist.corpus.normalize import normalize
from ctdist.judge.scorer import Scorer
from ctdist.judge.storage import load_encoder
from ctdist.options import SAMPLE_TEXT, InputOptions
from ctdist.parsing import constituency

BASELINE_TOKENS = 1024


@torch.inference_mode()
def baseline(classifier, sequences):
    log_odds = np.empty(len(sequences), np.float32)
    by_length = sorted(range(len(sequences)), key=lambda i: len(sequences[i]))
    for length, group in groupby(by_length, key=lambda i: len(sequences[i])):
        same, size = list(group), max(1, round(BASELINE_TOKENS / length))
        for start in range(0, len(same), size):
            rows = same[start : start + size]
            ids = torch.tensor([sequences[i] for i in rows], device=classifier.device)
            logits = classifier(input_ids=ids).logits.float()
            log_odds[rows] = (logits[:, 1] - logits[:, 0]).cpu().numpy()
    return log_odds


def workload(sentences, length, tokens):
    """Sentences of about this length with their plans, cut off at about so many tokens."""
    work, room = [], tokens // (length + 8)
    for words in sorted(sentences, key=lambda words: abs(len(words) - length)):
        plan = constituency.plan(words)[:room]
        work.append((words, plan))
        room -= len(plan)
        if not room:
            break
    return work


def tests_of(work):
    return chain.from_iterable(constituency.build(words, plan) for words, plan in work)


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="FacebookAI/roberta-base")
    parser.add_argument("--text", nargs="+", default=[SAMPLE_TEXT])
    parser.add_argument("--words", nargs="+", type=int, default=[10, 20, 30])
    parser.add_argument("--tokens", type=int, default=20_000, help="tokens in each timing")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"])
    options = parser.parse_args()

    machine = hardware.choose(options.precision)
    judge = load_encoder(options.model).eval()
    scorer = Scorer(judge, machine)
    plain = copy.deepcopy(judge.classifier).to(machine.device, machine.dtype)
    sentences = [
        normalize(sentence.tokens).words
        for passage in readers.read(options.text, InputOptions())
        for sentence in passage.sentences(prose=True)
    ]
    print(f"{options.model}, {machine.device}, {machine.dtype}, {torch.get_num_threads()} threads")
    print("words  tokens  baseline tokens/s  ctdist tokens/s  ratio  largest gap in probability")
    for length in options.words:
        work = workload(sentences, length, options.tokens)
        sequences = judge.tokenizer([" ".join(test) for test in tests_of(work)])["input_ids"]
        baseline(plain, sequences[:16])
        scorer.log_odds(list(tests_of(work))[:16])
        theirs, ours = [], []
        for _ in range(options.repeats):  # interleaved, so that drift hits both alike
            expected, seconds = timed(baseline, plain, sequences)
            theirs.append(seconds)
            found, seconds = timed(scorer.log_odds, tests_of(work))
            ours.append(seconds)
        tokens = sum(map(len, sequences))
        slow, fast = statistics.median(theirs), statistics.median(ours)
        gap = (torch.tensor(expected).sigmoid() - torch.tensor(found).sigmoid()).abs().max()
        rates = f"{tokens / slow:17.0f}  {tokens / fast:15.0f}"
        print(f"{length:5}  {tokens:6}  {rates}  {slow / fast:5.2f}  {gap:.1e}")


if __name__ == "__main__":
    main()
