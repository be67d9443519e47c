"""Parsing with an RNNG: the best tree under q."""

from dataclasses import dataclass

from ctdist.charts.inside import marginals
from ctdist.generative.language import LanguageModel
from ctdist.hardware import Hardware
from ctdist.parsing.one_pass import OnePassParser
from ctdist.parsing.parser import Ranked


@dataclass(kw_only=True)
class RnngParser(OnePassParser):
    generator: LanguageModel

    @property
    def hardware(self) -> Hardware:
        return self.generator.hardware

    @property
    def hyphens_join(self) -> bool:
        return False

    def _trees(self, sentences: list[list[str]]) -> list[Ranked]:
        examples = self.generator.reader(sentences)
        charts = self.generator.charts(examples)
        return [
            self._decode(chart, marginals(chart)[1], one.units)
            for chart, one in zip(charts, examples, strict=True)
        ]
