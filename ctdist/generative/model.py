"""The generator and the inference network together."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from ctdist.generative.generator import Generator
from ctdist.generative.inference import Recurrent
from ctdist.generative.words import Example
from ctdist.student.model import Head


@dataclass(frozen=True)
class Shape:
    vocabulary: list[str]
    width: int
    q_width: int
    """The BiLSTM's, or that of the encoder in its place."""
    encoder: bool = False


class Rnng(nn.Module):
    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.p = Generator(len(shape.vocabulary), shape.width, dropout)
        self.q = Head(shape.q_width) if shape.encoder else Recurrent(shape.width, shape.q_width, dropout)

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor, Tensor]:
        """The ids and rows that p takes, and q's span scores."""
        ids, rows = self.p.embed([example.ids for example in examples])
        if self.shape.encoder:
            return ids, rows, self.q([example.reading for example in examples])
        return ids, rows, self.q(rows, [len(example.ids) for example in examples])
