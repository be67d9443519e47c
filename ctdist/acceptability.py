"""`ctdist acceptability`: a judge or an RNNG against files of people's judgments."""

import json

import numpy as np

from ctdist import hardware
from ctdist.corpus import files
from ctdist.corpus.judgments import Judgments
from ctdist.errors import InputError
from ctdist.evaluation.acceptability import agreement, describe
from ctdist.generative.language import LanguageModel, words_of
from ctdist.models import load_scorer
from ctdist.options import AcceptabilityOptions


def main(options: AcceptabilityOptions) -> None:
    sets = [Judgments([source], options.encoding) for source in files.expand(options.paths)]
    if not sets:
        raise InputError(f"{', '.join(options.paths)}: no judgments")
    model = load_scorer(options.model, hardware.choose(options.precision, options.device, options.kernels))
    if isinstance(model, LanguageModel) and (labelled := [one.name for one in sets if not one.paired]):
        raise InputError(f"{labelled[0]}: an RNNG has no threshold of acceptability, and takes only pairs")
    for judgments in sets:
        if isinstance(model, LanguageModel):
            # Twins that the model cannot tell apart must tie, whatever the rounding in their batches.
            examples = model.reader(list(map(words_of, judgments.sentences)))
            distinct = {example.ids.tobytes(): example for example in examples}
            found = dict(
                zip(distinct, model.estimate(list(distinct.values()), options.samples, 0), strict=True)
            )
            scores = np.array([found[example.ids.tobytes()].log_probability for example in examples])
        else:
            scores = model.judge([sentence.tokens for sentence in judgments.sentences])
        figures = agreement(judgments, scores)
        line = (
            json.dumps({"file": judgments.name, **figures})
            if options.json
            else f"{judgments.name}: {describe(figures)}"
        )
        print(line, flush=True)
