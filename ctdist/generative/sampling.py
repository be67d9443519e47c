"""Drawing sentences with their trees. The stacks are tensors, and all advance by one action at a time."""

import torch
from torch.nn import functional

from ctdist.generative.generator import LAYERS, Generator
from ctdist.generative.recurrence import cell
from ctdist.trees import Span


@torch.inference_mode()
def draw(
    p: Generator, count: int, max_words: int, random: torch.Generator
) -> list[tuple[list[int], list[Span]]]:
    """Each sentence's ids and spans. One that reaches `max_words` is closed there."""
    device, width = p.start.device, len(p.start)
    # For each place on each stack: its item's, and each layer's, state and memory. Place 0 stays zero.
    stacks = torch.zeros(count, 16, 1 + LAYERS, 2, width, device=device)
    going = torch.arange(count, device=device)
    places, lengths = torch.ones_like(going), torch.zeros_like(going)
    items = torch.stack([p.start, torch.zeros_like(p.start)]).repeat(count, 1, 1)
    ids: list[list[int]] = [[] for _ in range(count)]
    spans: list[list[Span]] = [[] for _ in range(count)]
    starts: list[list[int]] = [[] for _ in range(count)]
    while len(going):
        if places.max() == stacks.shape[1]:
            stacks = torch.cat([stacks, torch.zeros_like(stacks)], 1)
        below, pushed = stacks[going, places - 1], [items]
        for layer, (inputs, weight) in enumerate(zip(p.inputs, p.below, strict=True), 1):
            gates = inputs(pushed[-1][:, 0]) + functional.linear(below[:, layer, 0], weight)
            pushed.append(torch.stack(cell(gates.float().unflatten(1, (4, width)), below[:, layer, 1:]), 1))
        stacks[going, places], states = torch.stack(pushed, 1), pushed[-1][:, 0]

        odds = p.actions(states).float().gather(1, (places > 2).long()[:, None])[:, 0]
        chance, pick = torch.rand(2, len(going), generator=random).to(device)
        closing = (places > 1) & ((chance < odds.sigmoid()) | (lengths == max_words))
        reducing, shifting = closing & (places > 2), ~closing
        totals = p.words(states[shifting]).float().softmax(1).cumsum(1)
        words = torch.searchsorted(totals, pick[shifting, None] * totals[:, -1:])[:, 0]
        children = torch.stack([below[reducing, 0], items[reducing]], 2)
        gates = p.compose(children[:, 0].flatten(1)).float().unflatten(1, (5, width))
        items = torch.zeros_like(items)
        items[shifting, 0], items[reducing] = (
            p.words.weight[words],
            torch.stack(cell(gates, children[:, 1]), 1),
        )

        for sentence, word in zip(going[shifting].tolist(), words.tolist(), strict=True):
            starts[sentence].append(len(ids[sentence]))
            ids[sentence].append(word)
        for sentence in going[reducing].tolist():
            starts[sentence].pop()
            spans[sentence].append((starts[sentence][-1], len(ids[sentence])))
        kept = reducing | shifting
        going, items = going[kept], items[kept]
        places, lengths = (places + 2 * shifting - 1)[kept], (lengths + shifting)[kept]
    return list(zip(ids, spans, strict=True))
