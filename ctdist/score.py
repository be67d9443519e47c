"""`ctdist score`: an RNNG's perplexity on some text, or each sentence's log probability."""

import json
from collections.abc import Iterator
from itertools import islice
from operator import add

from tqdm import tqdm

from ctdist import hardware
from ctdist.corpus import files, readers
from ctdist.corpus.passages import checked
from ctdist.errors import InputError
from ctdist.generative.language import LanguageModel, Score, perplexity, words_of
from ctdist.options import ScoreOptions

_SCORED_TOGETHER = 256


def _scores(options: ScoreOptions) -> Iterator[Score]:
    model = LanguageModel.load(options.model, hardware.choose(options.precision, None, options.kernels))
    passages = readers.read(options.paths or [files.STDIN], options)
    sentences = (words_of(checked(one)) for passage in passages for one in passage.sentences(options.prose))
    with tqdm(desc="score", unit=" sentences", disable=None, leave=False) as bar:
        while some := list(islice(sentences, _SCORED_TOGETHER)):
            scores = model.estimate(model.reader(some), options.samples, options.seed)
            bar.clear()
            yield from scores
            bar.update(len(some))


def main(options: ScoreOptions) -> None:
    total, sentences = Score(0.0, 0, 0), 0
    for score in _scores(options):
        total, sentences = Score(*map(add, total, score)), sentences + 1
        if options.each:
            print(json.dumps(score._asdict()) if options.json else "{:.3f}\t{}\t{}".format(*score))
    if options.each:
        return
    if not sentences:
        raise InputError(f"{', '.join(map(files.display, options.paths or [files.STDIN]))}: no sentences")
    if options.json:
        print(json.dumps({"perplexity": perplexity([total]), "sentences": sentences, **total._asdict()}))
    else:
        print(
            f"perplexity {perplexity([total]):.2f} over {sentences:,} sentences and {total.words:,} words, "
            f"of which {total.unknown / total.words:.1%} are unknown"
        )
