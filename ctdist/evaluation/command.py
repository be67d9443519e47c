"""`ctdist evaluate`."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ctdist.errors import InputError
from ctdist.evaluation import analysis, protocol
from ctdist.evaluation.alignment import align
from ctdist.evaluation.baselines import baseline_spans
from ctdist.options import EvaluateOptions
from ctdist.processes import lasting

_PATTERNS = 10


def table(rows: Mapping[str, protocol.Scores]) -> str:
    width = max(map(len, rows))
    lines = [f"{'':{width}}  sentence F1  corpus F1  sentences"]
    lines += [
        f"{name:{width}}  {row.sentence_f1:11.2f}  {row.corpus_f1:9.2f}  {row.sentences:9}"
        for name, row in rows.items()
    ]
    return "\n".join(lines)


def _lines(labelled: Any, recall: Any, crossing: Any) -> Iterator[str]:
    if labelled:
        yield "\nlabelled precision {precision:.2f}, recall {recall:.2f}, F1 {f1:.2f}".format(**labelled)
    yield "\nrecall    spans  label"
    yield from (f"{row['recall']:6.1f} {row['spans']:8}  {label}" for label, row in recall.items())
    yield "\n share    count  crossing brackets"
    yield from ("{share:5.1f}% {count:8}  {tags}: {example}".format(**row) for row in crossing)


@lasting()
def main(options: EvaluateOptions) -> None:
    if (options.pred is None) == (options.baseline is None):
        raise InputError("evaluate needs either --pred or --baseline")
    gold = protocol.read_gold(options.gold, options.encoding)
    chosen = protocol.choose(gold, options.max_words)
    pairs = []
    if options.baseline:
        parses = [(sentence, baseline_spans(options.baseline, sentence)) for sentence in chosen]
    else:
        pairs = align(protocol.read_treebank([options.pred or ""], options.encoding), gold, options.max_words)
        pairs = [(sentence, tree) for sentence, tree in pairs if sentence.is_scored(options.max_words)]
        parses = [(sentence, protocol.predicted_spans(tree, sentence)) for sentence, tree in pairs]
    scores = protocol.score(parses)
    details: dict[str, Any] = {}
    if options.details:
        details["labelled"], details["recall"] = analysis.labelled_scores(pairs), analysis.recall(parses)
        details["crossing"] = analysis.crossing(parses)[:_PATTERNS]
    if options.json:
        print(json.dumps(scores._asdict() | details))
    else:
        lines = [table({options.baseline or "predicted": scores}), *(_lines(**details) if details else ())]
        sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
