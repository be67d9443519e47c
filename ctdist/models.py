"""From a model's folder to the parser of its kind."""

import os
from dataclasses import replace
from pathlib import Path

import torch

from ctdist.errors import InputError
from ctdist.generative.language import LanguageModel
from ctdist.generative.parser import RnngParser
from ctdist.hardware import Hardware, choose
from ctdist.judge import storage
from ctdist.judge.scorer import Scorer
from ctdist.options import ParseOptions, flag
from ctdist.parsing.chart import ALONE, Team
from ctdist.parsing.judging import JudgeParser
from ctdist.parsing.parser import Parser
from ctdist.parsing.rules import Rules
from ctdist.student.parser import StudentParser
from ctdist.student.storage import load_student

_IMPORTED_IN = os.getpid()
_JUDGES_OWN = ("boundary_bonus", "tests", "punctuation_penalty")


def load_parser(model: str | Path, hardware: Hardware, options: ParseOptions, team: Team = ALONE) -> Parser:
    """The options override what the model was saved with."""
    folder = storage.find_model(model)
    given = {name: value for name in _JUDGES_OWN if (value := getattr(options, name)) is not None}
    settings = replace(storage.load_settings(folder), **given)
    parser: Parser
    # Only a judge skips tests or adds a bonus, so --exact and a bonus of 0 are true of the others already.
    wanted = [name for name, value in given.items() if (name, value) != ("boundary_bonus", 0)]
    if wanted and settings.kind != "judge":
        raise InputError(f"{flag(wanted[0])} is for a judge, and {folder} is {settings.title}{storage.HINT}")
    if settings.kind == "rnng":
        generator = LanguageModel.load(folder, hardware)
        parser = RnngParser(scorer=generator.reader.encoder, generator=generator, team=team)
    elif settings.kind == "student":
        encoder, head = load_student(folder)
        parser = StudentParser(scorer=Scorer(encoder, hardware), head=head.to(hardware.device), team=team)
    else:
        parser = JudgeParser(
            rules=Rules(settings.tests, settings.punctuation_penalty),
            scorer=Scorer(storage.load_judge(folder), hardware),
            boundary_bonus=settings.boundary_bonus,
            # Pruning looks for the best tree alone.
            exact=options.exact or options.best > 1,
            team=team,
        )
    parser.best, parser.chart_words = options.best, options.chart_words or parser.chart_words
    return parser


def load_scorer(model: str | Path, hardware: Hardware) -> Scorer | LanguageModel:
    """What scores whole sentences: the RNNG that `model` is, or else its judge."""
    if storage.load_settings(folder := storage.find_model(model)).kind == "rnng":
        return LanguageModel.load(folder, hardware)
    return Scorer(storage.load_judge(storage.find_judge(model)), hardware)


def load_portable(model: str | Path, options: ParseOptions) -> Parser:
    """A parser that pickles as its folder, with a digest so that a cache notices other weights there."""
    folder = storage.find_model(model).absolute()
    parser = load_parser(folder, choose(options.precision, options.device), options)
    parser.origin = lambda: (_unpickle, (folder, options, storage.fingerprint(folder)))
    return parser


def _unpickle(folder: Path, options: ParseOptions, _: str) -> Parser:
    if os.getpid() != _IMPORTED_IN:
        # A forked process would wait for ever on its parent's OpenMP threads.
        torch.set_num_threads(1)
    return load_portable(folder, options)
