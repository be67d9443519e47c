"""Parsing with a student."""

from dataclasses import dataclass

import torch

from ctdist.charts.inside import marginals
from ctdist.charts.scores import charts_of
from ctdist.hardware import Hardware
from ctdist.judge.scorer import Scorer
from ctdist.parsing.one_pass import OnePassParser
from ctdist.parsing.parser import Ranked
from ctdist.student.model import Head, Reading, read

TEMPERATURE = 1.5
"""Flattens the distribution over trees. A student is as sure as its teacher, which is too sure."""


@dataclass(kw_only=True)
class StudentParser(OnePassParser):
    scorer: Scorer
    head: Head

    @property
    def hardware(self) -> Hardware:
        return self.scorer.hardware

    def _trees(self, sentences: list[list[str]]) -> list[Ranked]:
        return read(self.scorer, sentences, self._finish)

    @torch.inference_mode()
    def _finish(self, readings: list[Reading]) -> list[Ranked]:
        """The trees with the most spans that are expected to be right."""
        charts = charts_of(self.head(readings), [len(reading.units) for reading in readings])
        shares = (marginals(chart / TEMPERATURE)[1] for chart in charts)
        return [self._decode(own, own, reading.units) for reading, own in zip(readings, shares, strict=True)]
