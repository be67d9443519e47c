"""URNNG written the plain way, as the reference and the baseline.

It takes sentences of one length, keeps a Python list for each stack, and loops over chart cells.
It shares weights with the real model, and no code.
"""

import torch
from torch.nn import functional


def _drop(model, values):
    return functional.dropout(values, model.p.dropout, model.training)


def embed(model, ids):
    """[sentences, n] to [sentences, n + 1, width], the start first."""
    start = model.p.start.expand(len(ids), 1, -1)
    return _drop(model, torch.cat([start, functional.embedding(ids, model.p.words.weight)], 1))


def span_scores(model, rows):
    q, n = model.q, rows.shape[1] - 1
    rows = (rows + q.positions[: n + 1]).transpose(0, 1)
    with torch.autocast(rows.device.type, enabled=False):
        forward = q.directions[0](rows)[0]
        backward = q.directions[1](torch.cat([rows[:1], rows[1:].flip(0)]))[0].flip(0)
    gaps = _drop(model, torch.cat([forward, backward], 2)).transpose(0, 1)
    return ((q.hidden(gaps[:, None, :] - gaps[:, :, None]) + q.bias).relu() @ q.score).float()


def chart(scores):
    """Each cell's log total, its subtrees' entropy, and the log probability of each of its splits."""
    n, zero = scores.shape[1] - 1, scores.new_zeros(len(scores))
    inside, entropy, splits = {}, {}, {}
    for i in range(n):
        inside[i, i + 1] = entropy[i, i + 1] = zero
    for length in range(2, n + 1):
        for i in range(n - length + 1):
            j = i + length
            ways = torch.stack([inside[i, k] + inside[k, j] for k in range(i + 1, j)], 1)
            below = torch.stack([entropy[i, k] + entropy[k, j] for k in range(i + 1, j)], 1)
            inside[i, j], splits[i, j] = scores[:, i, j] + ways.logsumexp(1), ways.log_softmax(1)
            entropy[i, j] = (splits[i, j].exp() * (below - splits[i, j])).sum(1)
    return inside[0, n], entropy[0, n], splits


def sample(chances, sentence, i, j, draws):
    """Parents first, and one of the uniform draws for each."""
    if j - i == 1:
        return []
    left, k = next(draws), i + 1
    for chance in chances[i, j][sentence][:-1]:
        left -= chance
        if left < 0:
            break
        k += 1
    return [(i, j), *sample(chances, sentence, i, k, draws), *sample(chances, sentence, k, j, draws)]


def actions_of(spans, n):
    """True to reduce or, last of all, to stop."""
    ends = [end for _, end in spans]
    return [action for word in range(1, n + 1) for action in [False] + [True] * ends.count(word)] + [True]


def _push(model, item, below):
    layers = []
    for layer, (state, memory) in enumerate(below):
        gates = model.p.inputs[layer](item) + functional.linear(state, model.p.below[layer])
        output, admit, forget, candidate = gates.chunk(4, 1)
        memory = forget.sigmoid() * memory + admit.sigmoid() * candidate.tanh()
        layers.append((output.sigmoid() * memory.tanh(), memory))
        item = _drop(model, layers[-1][0])
    return layers, item


def _compose(model, left, right):
    gates = model.p.compose(torch.cat([left[:, 0], right[:, 0]], 1))
    output, admit, first, second, candidate = gates.chunk(5, 1)
    memory = (
        first.sigmoid() * left[:, 1] + second.sigmoid() * right[:, 1] + admit.sigmoid() * candidate.tanh()
    )
    return torch.stack([output.sigmoid() * memory.tanh(), memory], 1)


def joint(model, ids, rows, trees):
    """The log probability of each tree's words, and of its actions. Each row of `ids` has one tree."""
    (count, n), width = ids.shape, rows.shape[2]
    actions = [actions_of(spans, n) for spans in trees]
    leaves = [list(own) for own in torch.stack([rows, torch.zeros_like(rows)], 2)]
    stacks = [[(None, rows.new_zeros(2, 2, width))] for _ in trees]
    items, read = [own[0] for own in leaves], [0] * count
    before_words, action_totals = [[] for _ in trees], 0
    for step in range(2 * n):
        below = torch.stack([stack[-1][1] for stack in stacks])
        layers, tops = _push(model, torch.stack(items)[:, 0], [layer.unbind(1) for layer in below.unbind(1)])
        states = torch.stack([torch.stack(layer, 1) for layer in layers], 1)
        for stack, item, state in zip(stacks, items, states, strict=True):
            stack.append((item, state))

        closing = torch.tensor([own[step] for own in actions], device=ids.device)
        if step:
            several = torch.tensor([len(stack) > 3 for stack in stacks], device=ids.device)
            odds = torch.where(several, *model.p.actions(tops).float().flip(1).unbind(1))
            action_totals = action_totals + functional.logsigmoid(torch.where(closing, odds, -odds))
        reducing = []
        for row, top in enumerate(tops):
            if not actions[row][step]:
                before_words[row].append(top)
                read[row] += 1
                items[row] = leaves[row][read[row]]
            elif step < 2 * n - 1:
                reducing.append(row)
        if reducing:
            rights, lefts = (torch.stack([stacks[row].pop()[0] for row in reducing]) for _ in range(2))
            for row, item in zip(reducing, _compose(model, lefts, rights), strict=True):
                items[row] = item
    logits = model.p.words(torch.stack([top for own in before_words for top in own]))
    words = -functional.cross_entropy(logits, ids.flatten(), reduction="none")
    return words.view(count, n).sum(1), action_totals


def _totals(scores, trees):
    """`scores` has a chart for each tree."""
    chosen = torch.zeros(scores.shape)
    for row, spans in enumerate(trees):
        for span in spans:
            chosen[row][span] = 1
    return (scores * chosen.to(scores)).sum((1, 2))


def supervised_loss(model, ids, trees):
    rows = embed(model, ids)
    scores = span_scores(model, rows)
    return -(sum(joint(model, ids, rows, trees)) + _totals(scores, trees) - chart(scores)[0]).sum()


def elbo_loss(model, ids, draws, prior=1.0):
    """Minus the summed ELBO, with the estimate of its gradient. `draws` is [sentences, samples, n - 1]."""
    (count, n), samples = ids.shape, draws.shape[1]
    rows = embed(model, ids)
    scores = span_scores(model, rows)
    total, entropy, splits = chart(scores)
    chances = {cell: values.exp().tolist() for cell, values in splits.items()}
    trees = [sample(chances, row, 0, n, iter(own)) for row in range(count) for own in draws[row].tolist()]
    ids, rows, scores = (values.repeat_interleave(samples, 0) for values in (ids, rows, scores))
    words, actions = joint(model, ids, rows, trees)
    rewards = (words + prior * actions).view(count, samples)
    log_q = _totals(scores, trees).view(count, samples) - total[:, None]
    others = (rewards.sum(1, keepdim=True) - rewards) / (samples - 1)
    pull = ((rewards - others).detach() * log_q).mean(1)
    return -(rewards.mean(1) + prior * entropy + pull - pull.detach()).sum()
