"""Unsupervised constituency parsing by constituency tests."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from ctdist.generative.language import LanguageModel
    from ctdist.options import Precision
    from ctdist.parsing.parser import Parser


def load(model: str | Path, precision: Precision = "auto", exact: bool = False) -> Parser:
    """The parser in a model's folder, or a run's. With `exact`, a judge scores every test."""
    from ctdist import hardware
    from ctdist.models import load_parser
    from ctdist.options import ParseOptions

    return load_parser(model, hardware.choose(precision), ParseOptions(exact=exact))


def load_generator(model: str | Path, precision: Precision = "auto") -> LanguageModel:
    """The RNNG in a model's folder, or a run's, as a language model."""
    from ctdist import hardware
    from ctdist.generative.language import LanguageModel

    return LanguageModel.load(model, hardware.choose(precision))
