"""`ctdist score`: a judge's verdict on each sentence, or an RNNG's perplexity."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import add

import torch
from tqdm import tqdm

from ctdist import hardware
from ctdist.corpus import files, readers
from ctdist.corpus.passages import Sentence, checked
from ctdist.errors import InputError
from ctdist.generative.language import LanguageModel, Score, perplexity, words_of
from ctdist.judge.scorer import Scorer
from ctdist.models import load_scorer
from ctdist.options import ScoreOptions

_SCORED_TOGETHER = 256


def _groups(paths: list[str], options: ScoreOptions) -> Iterator[list[Sentence]]:
    passages = readers.read(paths, options)
    sentences = (checked(one) for passage in passages for one in passage.sentences(options.prose))
    with tqdm(desc="score", unit=" sentences", disable=None, leave=False) as bar:
        while some := list(islice(sentences, _SCORED_TOGETHER)):
            bar.clear()
            yield some
            bar.update(len(some))


def _judge(scorer: Scorer, groups: Iterable[list[Sentence]], options: ScoreOptions) -> None:
    for group in groups:
        log_odds = torch.from_numpy(scorer.judge([sentence.tokens for sentence in group]))
        for chance, odds in zip(log_odds.sigmoid().tolist(), log_odds.tolist(), strict=True):
            print(json.dumps({"probability": chance, "log_odds": odds}) if options.json else f"{chance:.4f}")


def _generate(
    model: LanguageModel, groups: Iterable[list[Sentence]], name: str, options: ScoreOptions
) -> None:
    total, sentences = Score(0.0, 0, 0), 0
    for group in groups:
        for score in model.estimate(model.reader(list(map(words_of, group))), options.samples, options.seed):
            total, sentences = Score(*map(add, total, score)), sentences + 1
            if options.each:
                print(json.dumps(score._asdict()) if options.json else "{:.3f}\t{}\t{}".format(*score))
    if options.each:
        return
    if not sentences:
        raise InputError(f"{name}: no sentences")
    if options.json:
        print(json.dumps({"perplexity": perplexity([total]), "sentences": sentences, **total._asdict()}))
    else:
        print(
            f"perplexity {perplexity([total]):.2f} over {sentences:,} sentences and {total.words:,} words, "
            f"of which {total.unknown / total.words:.1%} are unknown"
        )


def main(options: ScoreOptions) -> None:
    paths = options.paths or [files.STDIN]
    model = load_scorer(options.model, hardware.choose(options.precision, options.device, options.kernels))
    if isinstance(model, LanguageModel):
        _generate(model, _groups(paths, options), ", ".join(map(files.display, paths)), options)
    else:
        _judge(model, _groups(paths, options), options)
