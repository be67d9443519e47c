"""`ctdist evaluate`."""

import json
from collections.abc import Mapping

from ctdist.errors import InputError
from ctdist.evaluation import protocol
from ctdist.evaluation.alignment import align
from ctdist.evaluation.baselines import score_baseline
from ctdist.options import EvaluateOptions
from ctdist.processes import lasting


def table(rows: Mapping[str, protocol.Scores]) -> str:
    width = max(map(len, rows))
    lines = [f"{'':{width}}  sentence F1  corpus F1  sentences"]
    lines += [
        f"{name:{width}}  {row.sentence_f1:11.2f}  {row.corpus_f1:9.2f}  {row.sentences:9}"
        for name, row in rows.items()
    ]
    return "\n".join(lines)


@lasting()
def main(options: EvaluateOptions) -> None:
    if (options.pred is None) == (options.baseline is None):
        raise InputError("evaluate needs either --pred or --baseline")
    gold = protocol.read_gold(options.gold, options.encoding)
    chosen = protocol.choose(gold, options.max_words)
    if options.baseline:
        scores = score_baseline(options.baseline, chosen)
    else:
        pairs = align(protocol.read_treebank([options.pred or ""], options.encoding), gold, options.max_words)
        scores = protocol.score(
            (sentence, protocol.predicted_spans(tree, sentence))
            for sentence, tree in pairs
            if sentence.is_scored(options.max_words)
        )
    print(json.dumps(scores._asdict()) if options.json else table({options.baseline or "predicted": scores}))
