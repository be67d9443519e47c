"""What the speed benchmark's rows share: workloads, timing side by side, and the table."""

import multiprocessing
import statistics
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from random import Random

import torch

from ctdist import hardware
from ctdist.corpus import readers
from ctdist.corpus.normalize import normalize
from ctdist.options import InputOptions
from ctdist.parsing.chart import cost

LINE = "{:10}{:>6}  {:14}{:>10} {:10}{:>10}{:>11}{:>9}{:>6}{:>7}"
HEADER = LINE.format("row", "words", "side", "count", "", "seconds", "a second", "ratio", "GiB", "share")


class NoSentenceError(Exception):
    pass


@dataclass
class Work:
    """What one timed call did."""

    count: int
    unit: str
    operations: Counter = field(default_factory=Counter)
    """Operations in matrix products, by the precision that they ran in."""
    seconds: float | None = None
    """Set by a side that leaves some of its call untimed."""
    peak: int | None = None


@cache
def corpus(*paths):
    """Normalised sentences, in a fixed random order."""
    found = [
        normalize(sentence.tokens).words
        for passage in readers.read(paths, InputOptions())
        for sentence in passage.sentences(prose=True)
    ]
    Random(0).shuffle(found)
    return found


def sentences(options, words, most, tokens=float("inf")):
    """Sentences of a length, or of a range as in 8-40: `most`, or fewer if their charts exceed `tokens`."""
    low, _, high = words.partition("-")
    chosen = []
    for sentence in corpus(*options.text):
        if int(low) <= len(sentence) <= int(high or low) and len(chosen) < most and tokens > 0:
            chosen.append(sentence)
            tokens -= cost(len(sentence))
    if not chosen:
        raise NoSentenceError(f"the text has no sentence of {words} words")
    return chosen


@cache
def machine(precision, kernels="auto"):
    return hardware.choose(precision, kernels=kernels)


@cache
def product_rate(precision):
    """The best operations a second that this machine shows on a product of a judge's shape."""
    device = machine("auto").device
    count = 2_048 if device.type == "cpu" else 32_768
    rows, weight = torch.rand(count, 768, device=device), torch.rand(3_072, 768, device=device)
    if precision == "int8":
        from ctdist.judge.int8.kernels import Weights

        weights, levels = Weights(weight.to(torch.int8), torch.ones(3_072)), rows.byte()
        products = [lambda: weights.times(levels)]
    else:
        rows, weight = rows.to(precision), weight.to(precision)
        products = [lambda: rows @ weight.T]
        if machine("auto").onednn:
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, count)
            products.append(lambda: torch.ops.mkldnn._linear_pointwise(rows, packed, None, "none", [], ""))
    return 2 * count * weight.numel() / min(_timed(call)[1] for call in products * 30)


def _timed(call):
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    began = time.perf_counter()
    result = call()
    wait()
    return result, time.perf_counter() - began


def _prepare(side, options, words):
    global _call
    _call = side(options, words)


def _measure():
    work, seconds = _timed(_call)
    work.seconds, work.peak = work.seconds or seconds, work.peak or machine("auto").peak_bytes()
    return work


def compare(row, sides, options, workloads, repeats):
    """Times sides in turn, so that drift hits all alike. Each has a process, and so a peak, of its own.

    A side prepares a workload and returns the call to time. The last is ctdist's; the ratio is its
    speed over the fastest other's.
    """
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in sides}
        for words in workloads:
            try:
                for name, side in sides.items():
                    pools[name].submit(_prepare, side, options, words).result()
            except NoSentenceError as error:
                print(f"{row:10}{words:>6}  skipped: {error}")
                continue
            rounds = [[pool.submit(_measure).result() for pool in pools.values()] for _ in range(repeats)]
            ratios = [
                min(other.seconds / other.count for other in others) / (ours.seconds / ours.count)
                for *others, ours in rounds
                if others
            ]
            for name, works in zip(sides, zip(*rounds, strict=True), strict=True):
                last = name == list(sides)[-1]
                _print(row, words, name, works, statistics.median(ratios) if ratios and last else None)


def _print(row, words, name, works, ratio):
    seconds, work = statistics.median(work.seconds for work in works), works[-1]
    ideal = sum(count / product_rate(precision) for precision, count in work.operations.items())
    rate = work.count / seconds
    figures = [f"{work.count:,}", work.unit, f"{seconds:.4f}", f"{rate:,.{3 if rate < 100 else 0}f}"]
    figures += [f"{ratio:.2f}" if ratio else "", f"{work.peak / 2**30:.2f}"]
    print(LINE.format(row, words, name, *figures, f"{ideal / seconds:.0%}" if ideal else ""), flush=True)
