"""The paper's inference network q(z | x): span scores from the differences of a BiLSTM's states."""

import numpy as np
import torch
from torch import Tensor, nn

from ctdist.charts.scores import pair_scores
from ctdist.judge.batch import send
from ctdist.judge.dropout import dropout

_POSITIONS = 256


class Recurrent(nn.Module):
    def __init__(self, inputs: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = dropout
        # From zero, so that a position that training never reached adds no noise.
        self.positions = nn.Parameter(torch.zeros(_POSITIONS, inputs))
        self.directions = nn.ModuleList(nn.LSTM(inputs, width) for _ in range(2))
        self.hidden, self.bias = nn.Linear(2 * width, width, bias=False), nn.Parameter(torch.zeros(width))
        self.score = nn.Parameter(torch.empty(width).uniform_(-0.1, 0.1))

    def forward(self, rows: Tensor, lengths: list[int]) -> Tensor:
        """Each sentence's [n + 1, n + 1] scores, from its start's and its words' vectors."""
        sizes = np.array(lengths) + 1
        owners = np.repeat(np.arange(len(sizes)), sizes)
        offsets, size = (sizes.cumsum() - sizes)[owners], sizes[owners]
        gaps = np.arange(len(owners)) - offsets
        # Backward, a sentence is its start and then its words from the last.
        places = [gaps.clip(max=_POSITIONS - 1), offsets + -gaps % size]
        slots = [gaps * len(sizes) + owners, (size - 1 - gaps) * len(sizes) + owners]
        positions, backward, forward_slots, backward_slots = send(np.stack(places + slots), rows.device)

        rows = rows + self.positions.index_select(0, positions)
        blank = rows.new_zeros(sizes.max() * len(sizes), rows.shape[1])
        states = []
        # Autocast gives an LSTM fp16 on a GPU, and on a processor a type that oneDNN may lack.
        with torch.autocast(rows.device.type, enabled=False):
            for lstm, inputs, wanted in zip(
                self.directions,
                (rows, rows.index_select(0, backward)),
                (forward_slots, backward_slots),
                strict=True,
            ):
                padded = blank.index_copy(0, forward_slots, inputs).unflatten(0, (-1, len(sizes)))
                states.append(lstm(padded)[0].flatten(0, 1).index_select(0, wanted))
        # The layer is linear, so it can take each gap once, and not each span's difference.
        edges = self.hidden(dropout(torch.cat(states, 1), self.dropout * self.training))
        # Not a matrix product, for which oneDNN would build a kernel for each length.
        weights = self.score.to(edges)
        return pair_scores(self.bias.to(edges) - edges, edges, sizes.tolist(), lambda h: (h * weights).sum(2))
