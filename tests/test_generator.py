"""The RNNG's mathematics, against the plain version and against enumeration."""

from collections import Counter
from itertools import product

import numpy as np
import plain_rnng as plain
import pytest
import torch
from test_cky import all_trees

from ctdist import hardware
from ctdist.charts.inside import sample_spans
from ctdist.generative.language import LanguageModel
from ctdist.generative.loss import ElboLoss, JointLoss
from ctdist.generative.model import Rnng, Shape
from ctdist.generative.plan import Plan
from ctdist.generative.words import Example, Reader
from ctdist.trees import Tree

CPU = torch.device("cpu")


def tiny(words="<unk> a b c d", seed=0, dropout=0.0):
    """Its weights are large enough for every one of them to matter."""
    torch.manual_seed(seed)
    model = Rnng(Shape(words.split(), 6, 5), dropout)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.7)
    return model


def language(model):
    machine = hardware.choose("fp32", CPU)
    return LanguageModel(model.eval(), Reader(model.shape.vocabulary, None, machine), machine)


def example(ids):
    return Example(np.array(ids), None)


def trees_of(n):
    return np.array(all_trees(0, n), int).reshape(len(all_trees(0, n)), n - 1, 2)


def with_gradient(model, loss):
    found = torch.autograd.grad(loss, list(model.parameters()), allow_unused=True, materialize_grads=True)
    return {"loss": loss.detach()} | dict(zip(dict(model.named_parameters()), found, strict=True))


def assert_alike(found, expected):
    torch.testing.assert_close(found, expected, atol=3e-4, rtol=1e-4)


def ragged(seed):
    rng = np.random.default_rng(seed)
    return rng, [rng.integers(5, size=n) for n in rng.permutation([1, 2, 3, 3, 5, 8, 13])]


@pytest.mark.parametrize("seed", range(3))
def test_the_supervised_loss_and_its_gradient_match_the_plain_version(seed):
    model, (rng, sentences) = tiny(seed=seed), ragged(seed)
    trees = [
        sample_spans(np.zeros((len(ids) + 1,) * 2), rng.random((1, len(ids) - 1)))[0][0] for ids in sentences
    ]
    expected = sum(
        plain.supervised_loss(model, torch.tensor(ids)[None], [list(map(tuple, tree.tolist()))])
        for ids, tree in zip(sentences, trees, strict=True)
    )
    found = with_gradient(model, JointLoss(list(map(example, sentences)), trees, 0.5)(model, CPU))
    assert_alike(found, with_gradient(model, 0.5 * expected))
    assert all(gradient.abs().max() > 1e-3 for gradient in found.values())


@pytest.mark.parametrize(("seed", "prior"), [(0, 1.0), (1, 1.0), (2, 0.3)])
def test_the_elbo_and_its_gradient_match_the_plain_version(seed, prior):
    model, (rng, sentences) = tiny(seed=seed), ragged(seed)
    draws = [rng.random((8, len(ids) - 1)) for ids in sentences]
    expected = sum(
        plain.elbo_loss(model, torch.tensor(ids)[None], own[None], prior)
        for ids, own in zip(sentences, draws, strict=True)
    )
    loss = ElboLoss(list(map(example, sentences)), draws, 0.5, prior)
    assert_alike(with_gradient(model, loss(model, CPU)), with_gradient(model, 0.5 * expected))
    parts = sum(part(model, CPU) for part in loss.split(9))
    assert_alike(with_gradient(model, parts), with_gradient(model, loss(model, CPU)))


def test_the_plain_version_batches_as_it_computes_alone():
    model, rng = tiny(), np.random.default_rng(0)
    ids, draws = torch.tensor(rng.integers(5, size=(3, 6))), rng.random((3, 4, 5))
    alone = sum(plain.elbo_loss(model, ids[[i]], draws[[i]]) for i in range(3))
    assert_alike(with_gradient(model, plain.elbo_loss(model, ids, draws)), with_gradient(model, alone))


@pytest.mark.parametrize("ids", [[1, 2, 3], [4, 0, 2, 2]])
def test_the_gradient_estimate_is_on_average_the_exact_elbos(ids):
    model, n, trees = tiny(), len(ids), all_trees(0, len(ids))
    rows = plain.embed(model, torch.tensor([ids]))
    scores = plain.span_scores(model, rows)[0]
    log_q = torch.stack([sum(scores[span] for span in tree) for tree in trees]).log_softmax(0)
    log_p = sum(plain.joint(model, torch.tensor([ids] * len(trees)), rows.expand(len(trees), -1, -1), trees))
    exact = with_gradient(model, -(log_q.exp() * (log_p - log_q)).sum())

    # Draws that give each tree let us weigh every triple of samples, with no noise.
    draws = np.random.default_rng(0).random((5_000, n - 1))
    drawn = sample_spans(scores.detach().numpy().astype(float), draws)[0].tolist()
    places = [drawn.index(list(map(list, tree))) for tree in trees]
    mean = sum(
        log_q[list(chosen)].sum().exp().item()
        * ElboLoss([example(ids)], [draws[[places[i] for i in chosen]]], 1.0)(model, CPU)
        for chosen in product(range(len(trees)), repeat=3)
    )
    assert_alike(with_gradient(model, mean), exact)
    assert exact["q.score"].abs().max() > 1e-2


def everything(model, longest):
    """The probability of each sentence with each tree."""
    found, words = {}, model.shape.vocabulary
    for n in range(1, longest + 1):
        sentences = list(product(range(len(words)), repeat=n))
        totals = language(model).joint(list(map(example, sentences)), [trees_of(n)] * len(sentences))
        for ids, values in zip(sentences, totals, strict=True):
            for spans, value in zip(all_trees(0, n), values, strict=True):
                found[Tree.from_spans([words[i] for i in ids], spans)] = np.exp(value)
    return found


def test_p_sums_to_one():
    model = tiny("<unk> a")
    # So that no state makes a long sentence likely.
    model.p.actions.weight.data /= 4
    model.p.actions.bias.data = torch.tensor([1.5, 4.0])
    by_length = Counter()
    for tree, chance in everything(model, 7).items():
        by_length[len(tree.words)] += chance
    assert by_length[1] < 0.9 and by_length[4] > 1e-3
    assert by_length.total() == pytest.approx(1, abs=1e-4)


def test_sentences_are_drawn_as_often_as_p_says():
    model, count = tiny("<unk> a", seed=1), 20_000
    chances, drawn = everything(model, 4), Counter(language(model).sample(count, max_words=12))
    assert sum(chance * count > 10 for tree, chance in chances.items() if len(tree.words) == 4) > 5
    for tree, chance in chances.items():
        assert abs(drawn[tree] - chance * count) < 4 * (chance * count) ** 0.5 + 1
    assert max(len(tree.words) for tree in drawn) == 12
    assert all(len(tree.nodes) == max(1, len(tree.words) - 1) for tree in drawn)


def test_a_deep_stack_grows():
    model = tiny()
    model.p.actions.bias.data -= 100
    (tree,) = language(model).sample(1, max_words=70)
    assert [node[1:] for node in tree.nodes] == [(start, 70) for start in range(69)]


def test_importance_sampling_finds_the_sum_over_trees():
    model, sentences = language(tiny()), ["a", "b a", "A, b c d zebra!", "d d c a b a"]
    examples = model.reader([["a"], ["b", "a"], ["a", "b", "c", "d", "<unk>"], sentences[3].split()])
    joint = model.joint(examples, [trees_of(len(one.ids)) for one in examples])
    exact = list(map(np.logaddexp.reduce, joint))
    scores = model.score(sentences, samples=10_000)
    assert [score.log_probability for score in scores] == pytest.approx(exact, abs=0.05)
    assert [score[1:] for score in scores] == [(1, 0), (2, 0), (5, 1), (6, 0)]
    assert model.perplexity(sentences, samples=10_000) == pytest.approx(np.exp(-sum(exact) / 14), rel=0.01)
    assert model.score(sentences[3:], 5)[0] == pytest.approx(model.score(sentences, 5)[3], abs=1e-4)


def test_samples_share_their_work_and_their_dropout():
    model, trees = tiny(dropout=0.5), trees_of(6)[[0, 41, 0]]
    plan, once = Plan.of([trees], CPU), Plan.of([trees[:2]], CPU)
    assert plan.nodes.edges == once.nodes.edges == [0, 2, 4, 6, 8, 10]
    assert plan.stacks.edges == once.stacks.edges
    first, second = (sum(model.p(*model.p.embed([np.arange(6) % 5]), plan)) for _ in range(2))
    assert first[0] == first[2] != first[1]
    assert first[0] != second[0]
