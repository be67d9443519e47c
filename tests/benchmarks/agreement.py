"""Measures what int8 and pruning cost in F1, against exact parses in a higher precision.

    python tests/benchmarks/agreement.py --model DIR --gold P ... [--max-words N] [--sentences N]

Pruned searches read the exact charts, and so score nothing again; the tokens are those they ask for.
"""

import argparse
from random import Random

import numpy as np

from ctdist import hardware
from ctdist.corpus.normalize import normalize
from ctdist.corpus.passages import Sentence
from ctdist.evaluation import protocol
from ctdist.judge.scorer import Scorer
from ctdist.judge.storage import find_model, load_judge
from ctdist.options import SAMPLE_TREES
from ctdist.parsing import constituency
from ctdist.parsing.chart import Charting
from ctdist.parsing.pruning import find_trees
from ctdist.parsing.restore import restore


class Replay:
    """Stands in for a scorer, with the judgments of a whole chart."""

    def __init__(self, chart, vocabulary):
        tests = map(tuple, constituency.build(chart.words, chart.tests))
        self.known, self.vocabulary, self.tokens = (
            dict(zip(tests, chart.log_odds, strict=True)),
            vocabulary,
            0,
        )

    def log_odds(self, tests, _):
        tests = list(map(tuple, tests))
        self.tokens += sum(len(self.vocabulary.encode(test)) for test in tests)
        return np.array([self.known[test] for test in tests], np.float32)


def whole_charts(judge, precision, sentences):
    charting = Charting(Scorer(judge, hardware.choose(precision)), sentences)
    find_trees(charting, 0.0, exact=True)
    return charting.charts


def parse(charts, gold, vocabulary, bonus, exact):
    """Each sentence's scored brackets, and the tokens that finding them took."""
    found, tokens = [], 0
    for chart, sentence in zip(charts, gold, strict=True):
        replay, words = Replay(chart, vocabulary), list(sentence.tree.words)
        (spans,) = find_trees(Charting(replay, [chart.words]), bonus, exact)
        tree = restore(Sentence(words), normalize(words), dict.fromkeys(spans))
        found.append(protocol.predicted_spans(tree, sentence))
        tokens += replay.tokens
    return found, tokens


def sentence_f1(gold, found):
    return np.array([protocol.score([pair]).sentence_f1 for pair in zip(gold, found, strict=True)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--gold", nargs="+", default=[SAMPLE_TREES])
    parser.add_argument("--max-words", type=int, default=30, help="as the judge counts them")
    parser.add_argument("--sentences", type=int, help="a random sample of so many")
    parser.add_argument(
        "--precisions", nargs="+", default=["fp32", "auto"], help="the first is the reference"
    )
    parser.add_argument("--bonuses", nargs="+", type=float, default=[0.0, 0.1])
    options = parser.parse_args()

    gold = protocol.choose(protocol.read_gold(options.gold), None)
    gold = [one for one in gold if len(normalize(one.tree.words).words) <= options.max_words]
    gold = Random(0).sample(gold, options.sentences) if options.sentences else gold
    sentences, judge = (
        [normalize(one.tree.words).words for one in gold],
        load_judge(find_model(options.model)),
    )
    charts = {precision: whole_charts(judge, precision, sentences) for precision in options.precisions}
    print(f"{options.model}, {len(gold)} sentences. Changes are from each bonus's first row.")
    print("bonus  precision  search      F1  change (standard error)  same brackets  fewer tokens")
    for bonus in options.bonuses:
        rows = {
            (precision, search): parse(charts[precision], gold, judge.vocabulary, bonus, search == "exact")
            for precision in charts
            for search in ("exact", "pruned")
        }
        reference, total = rows[options.precisions[0], "exact"]
        for (precision, search), (found, tokens) in rows.items():
            scores = sentence_f1(gold, found)
            changes = scores - sentence_f1(gold, reference)
            same = sum(map(len, map(frozenset.intersection, found, reference))) / sum(map(len, reference))
            print(
                f"{bonus:5}  {precision:9}  {search:6}  {scores.mean():6.2f}  {changes.mean():+16.2f} "
                f"({changes.std(ddof=1) / len(gold) ** 0.5:.2f})  {same:13.1%}  {total / tokens:12.2f}"
            )


if __name__ == "__main__":
    main()
