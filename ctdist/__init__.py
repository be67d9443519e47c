"""Unsupervised constituency parsing by constituency tests."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from ctdist.generative.language import LanguageModel
    from ctdist.grammar.model import Grammar
    from ctdist.options import Precision
    from ctdist.parsing.parser import Parser


def load(
    model: str | Path, precision: Precision = "auto", exact: bool = False, device: str | None = None
) -> Parser:
    """The parser in a model's folder, a run's, or on the Hub. With `exact`, a judge scores every test."""
    from ctdist.models import load_portable
    from ctdist.options import ParseOptions

    return load_portable(model, ParseOptions(precision=precision, exact=exact, device=device))


def load_generator(
    model: str | Path, precision: Precision = "auto", device: str | None = None
) -> LanguageModel:
    """An RNNG as a language model."""
    from ctdist import hardware
    from ctdist.generative.language import LanguageModel
    from ctdist.options import ComputeOptions

    ComputeOptions(precision=precision)
    return LanguageModel.load(model, hardware.choose(precision, device))


def load_grammar(path: str | Path, encoding: str = "utf-8") -> Grammar:
    """The CFG or PCFG in a file of rules."""
    from ctdist.grammar import notation
    from ctdist.grammar.model import Grammar

    return Grammar(notation.read(str(path), encoding))
