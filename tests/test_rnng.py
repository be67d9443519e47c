"""`ctdist rnng`: its stages, its update, its choice of weights, resuming and ranks."""

import json
import shutil
from pathlib import Path
from random import Random

import plain_rnng as plain
import pytest
import torch
from jobs import EVERY_BACKEND, Job, assert_same_run, column, launch, weights

from ctdist import load, load_generator
from ctdist.arguments import parse_options
from ctdist.corpus.treebank import Treebank
from ctdist.generative import start
from ctdist.generative.storage import load_rnng
from ctdist.generative.text import Text
from ctdist.options import SAMPLE_TREES, RnngOptions
from ctdist.parsing.chart import ALONE
from ctdist.training.selection import Selection
from ctdist.trees import read_trees

SMALL = ["--width", 16, "--q-width", 16, "--precision", "fp32", "--batch-size", 8]


def grammar_trees(count, seed):
    """A small language, whose trees branch both ways."""
    rng = Random(seed)

    def word(choices):
        return f"(T {rng.choice(choices.split())})"

    def noun():
        inner = word("cat dog bird fish")
        if rng.random() < 0.4:
            inner = f"(X {word('old red')} {inner})"
        return f"(X {word('the a')} {inner})"

    def verb():
        inner = f"(X {word('saw met ate')} {noun()})"
        return f"(X {inner} (X {word('near by')} {noun()}))" if rng.random() < 0.5 else inner

    return [f"(X {noun()} {verb()})" for _ in range(count)]


def trees_in(lines):
    return [tree for _, tree in read_trees(enumerate(lines), "trees")]


def perplexities(run):
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [record["perplexity"] for record in records if "perplexity" in record]


def arguments(*more):
    return ["rnng", "--trees", SAMPLE_TREES, *SMALL, *more]


def test_both_stages_learn_a_small_language(ctdist, tmp_path):
    (tmp_path / "trees").write_text("\n".join(grammar_trees(600, 0)))
    run = tmp_path / "run"
    settings = "--learning-rate 0.03 --dropout 0 --epochs 3 --elbo-epochs 1".split()
    ctdist("rnng", "--trees", tmp_path / "trees", *SMALL, *settings, "--out", run)
    unseen = trees_in(grammar_trees(100, 1))
    sentences = [tree.words for tree in unseen]
    # The language's own entropy: 3.03 nats a noun phrase, 1.10 a verb, and 0.69 for each other choice.
    best = torch.tensor((2.5 * 3.03 + 1.10 + 1.5 * 0.69) / (2.5 * 2.4 + 1.5)).exp().item()
    for folder in (run / "supervised", run):
        assert load(folder).parse(sentences) == unseen
        assert load_generator(folder).perplexity(sentences, samples=8) == pytest.approx(best, rel=0.06)
    made_up = list(load_generator(run).sample(50))
    assert sum(tree == load(run).parse([tree.words])[0] for tree in made_up[:10]) >= 9


def test_the_papers_update_is_clipped_sgd_for_p_and_adam_for_q(ctdist, tmp_path, monkeypatch):
    lines = [line for line in grammar_trees(60, 0) if line.count("(T") == 9][:4]
    (tmp_path / "trees").write_text("\n".join(lines))
    monkeypatch.setattr(Selection, "best", lambda _, last: last)
    made, new = {}, start.new

    def keeping(*given):
        begun = new(*given)
        made.update({name: weight.clone() for name, weight in begun[0].state_dict().items()})
        return begun

    monkeypatch.setattr(start, "new", keeping)
    monkeypatch.setattr("ctdist.rnng._P_CLIP", 0.5)
    given = ["--trees", tmp_path / "trees", "--validation", tmp_path / "trees", "--stage", "supervised"]
    ctdist("rnng", "--config", "paper", *given, *SMALL, "--dropout", 0, "--steps", 3, "--validate-every", 3,
           "--out", tmp_path / "run")  # fmt: skip

    model, trees = load_rnng(tmp_path / "run/model")[0].train(), trees_in(lines)
    model.load_state_dict(made)
    ids = torch.tensor([[model.shape.vocabulary.index(word) if word in model.shape.vocabulary else 0
                         for word in tree.words] for tree in trees])  # fmt: skip
    rest = [weight for name, weight in model.p.named_parameters() if not name.startswith("actions")]
    sgd = torch.optim.SGD([{"params": rest}, {"params": model.p.actions.parameters(), "lr": 0.1}], 1.0)
    adam = torch.optim.Adam(model.q.parameters(), 1e-4, eps=1e-6)
    for _ in range(3):
        model.zero_grad()
        spans = [[node[1:] for node in tree.nodes] for tree in trees]
        (plain.supervised_loss(model, ids, spans) / len(trees)).backward()
        assert torch.nn.utils.clip_grad_norm_(model.p.parameters(), 0.5) > 0.5
        torch.nn.utils.clip_grad_norm_(model.q.parameters(), 1.0)
        sgd.step()
        adam.step()
    torch.testing.assert_close(weights(tmp_path / "run/model"), dict(model.state_dict()), atol=2e-5, rtol=0)


def test_the_paper_recipe_has_the_papers_sizes():
    paper = parse_options("rnng", RnngOptions, ["--config", "paper", "--out", "x"])
    assert (paper.vocabulary, paper.width, paper.q_width, paper.dropout) == (10_000, 650, 256, 0.5)
    assert (paper.batch_size, paper.epochs, paper.elbo_epochs, paper.samples) == (16, 18, 10, 8)
    assert (paper.elbo_learning_rate, paper.elbo_q_learning_rate) == (0.1, 1e-4)


def test_rates_halve_until_training_stops_and_the_best_weights_are_kept(ctdist, tmp_path, monkeypatch):
    values = iter([9.0, 8.0, 8.5, 7.0, 7.0, float("nan"), 7.5, 9.0])
    monkeypatch.setattr("ctdist.rnng.perplexity", lambda _: next(values))
    command = arguments(*"--stage supervised --steps 50 --validate-every 1 --warmup 0 --decay 0".split())
    command += "--learning-rate 0.016 --checkpoint-every 1 --keep-checkpoints 9".split()
    ctdist(*command, "--out", tmp_path / "run")
    assert column(tmp_path / "run", "learning_rate") == [0.016] * 3 + [0.008] * 2 + [0.004, 0.002, 0.001]
    ctdist("export", tmp_path / "run/checkpoints/step-000000004", "--out", tmp_path / "best")
    torch.testing.assert_close(weights(tmp_path / "run/model"), weights(tmp_path / "best"), atol=0, rtol=0)

    for step in (8, 5):
        shutil.rmtree(tmp_path / "run/model")
        for later in sorted((tmp_path / "run/checkpoints").iterdir())[step:]:
            shutil.rmtree(later)
        values = iter([9.0] * (8 - step))
        ctdist(*command, "--out", tmp_path / "run")
        assert column(tmp_path / "run", "learning_rate")[-3:] == [0.004, 0.002, 0.001]
        torch.testing.assert_close(
            weights(tmp_path / "run/model"), weights(tmp_path / "best"), atol=0, rtol=0
        )


def test_a_stage_that_only_does_harm_gives_back_its_start(ctdist, alone, tmp_path):
    harmful = ["--stage", "elbo", "--elbo-learning-rate", 3, "--steps", 2]
    ctdist(*arguments("--model", alone, *harmful, "--out", tmp_path))
    assert "no better" in ctdist.log
    torch.testing.assert_close(weights(tmp_path / "model"), weights(alone / "model"), atol=0, rtol=0)


def test_a_held_out_sentence_is_never_trained_on_in_any_text(tmp_path):
    lines, texts = grammar_trees(900, 0), []
    for name, own in {"all": lines * 2, "some": [line.upper() for line in lines[:300:-1]]}.items():
        (tmp_path / name).write_text("\n".join(own))
        texts.append(Text(Treebank([str(tmp_path / name)], "utf-8"), RnngOptions(), ALONE))
    held = {tuple(words) for text in texts for words in text.validation}
    assert len(held) == len(texts[0].validation) > 10
    for text in texts:
        trained = [tuple(text.order.words(row)) for row in text.order.epoch(0)]
        assert not held & set(trained)
        assert text.counts.total() == sum(map(len, trained))


@pytest.mark.parametrize("more", [[], ["--optimizer", "sgd"], ["--encoder"]])
def test_a_resumed_run_equals_an_unbroken_one(ctdist, model, tmp_path, more):
    more = [*more, model] if more == ["--encoder"] else more
    command = arguments(*more, "--steps", 6, "--checkpoint-every", 3, "--validate-every", 2, "--out")
    ctdist(*command, whole := tmp_path / "whole")
    late = shutil.copytree(whole, tmp_path / "late", ignore=shutil.ignore_patterns("step-*6"))
    shutil.rmtree(late / "model")
    early = shutil.copytree(late, tmp_path / "early", ignore=shutil.ignore_patterns("model"))
    shutil.rmtree(early / "checkpoints")
    for broken in (early, late):
        ctdist(*command, broken)
        assert "after step 3" in ctdist.log
        for stage in ("supervised", ""):
            assert_same_run(broken / stage, whole / stage, exact=True)
            assert perplexities(broken / stage) == perplexities(whole / stage)


def test_the_stages_run_alone_as_they_do_together(ctdist, tmp_path):
    both, first, second = (tmp_path / name for name in "abc")
    ctdist(*arguments("--steps", 3, "--out", both))
    ctdist(*arguments("--steps", 3, "--stage", "supervised", "--out", first))
    ctdist("rnng", "--sentences", SAMPLE_TREES, "--model", first, *SMALL, "--steps", 3, "--out", second)
    assert_same_run(first, both / "supervised", exact=True)
    assert_same_run(second, both, exact=True)


def test_from_scratch_it_sees_no_bracket_and_gains_in_perplexity(ctdist, tmp_path):
    lines = grammar_trees(200, 0)
    (tmp_path / "trees").write_text("\n".join(lines))
    (tmp_path / "text").write_text("\n".join(" ".join(tree.words) for tree in trees_in(lines)))
    command = ["rnng", *SMALL, "--elbo-epochs", 2, "--learning-rate", 0.03]
    ctdist(*command, "--trees", tmp_path / "trees", "--stage", "elbo", "--out", tmp_path / "a")
    ctdist(*command, "--sentences", tmp_path / "text", "--tokenized", "--out", tmp_path / "b")
    assert_same_run(tmp_path / "a", tmp_path / "b", exact=True)
    assert perplexities(tmp_path / "a")[1] < perplexities(tmp_path / "a")[0]
    assert perplexities(tmp_path / "a")[1] < 12


RANKED = arguments("--steps", 5, "--limit", 10, "--batch-size", 4, "--dropout", 0, "--learning-rate", 1e-3)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    Job(*RANKED, "--out", out := tmp_path_factory.mktemp("alone")).finish()
    return out


def assert_alike(run, reference):
    for stage in ("supervised", ""):
        assert column(run / stage, "loss") == pytest.approx(column(reference / stage, "loss"), rel=1e-5)
        assert perplexities(run / stage) == pytest.approx(perplexities(reference / stage), rel=1e-4)
    torch.testing.assert_close(weights(run / "model"), weights(reference / "model"), atol=1e-4, rtol=0)


@pytest.mark.parametrize("backend", EVERY_BACKEND)
def test_ranks_compute_the_same_update(alone, tmp_path, backend):
    # Each epoch's last batch, and the one held-out sentence, leave a rank with nothing.
    job = Job(*RANKED, "--micro-batch-tokens", 20, "--out", tmp_path, ranks=2, backend=backend).finish()
    assert "2 ranks with DDP" in job.log
    assert_alike(tmp_path, alone)


@pytest.mark.slow
def test_it_runs_under_accelerate(alone, tmp_path):
    done = launch("--config_file", "launch/cpu-2.yaml", "ctdist/rnng.py", *RANKED[1:], "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert_alike(tmp_path, alone)


def test_q_starts_as_the_student_that_it_is_given(ctdist, model, tmp_path):
    ctdist(
        "distill", "--encoder", model, "--trees", SAMPLE_TREES, "--steps", 2, "--out", tmp_path / "student"
    )
    frozen = ["--q-learning-rate", 0, "--elbo-q-learning-rate", 0, "--steps", 2]
    ctdist(*arguments("--encoder", tmp_path / "student", *frozen, "--out", tmp_path / "run"))
    found = weights(tmp_path / "run/model")
    for name, weight in weights(tmp_path / "student/model").items():
        assert torch.equal(found[f"q.{name}"], weight)
    shutil.rmtree(tmp_path / "student")
    (tree,) = load(tmp_path / "run").parse(["the bank said so " * 100])
    assert len(tree.nodes) == 399


def test_bad_commands_get_one_line(refused, alone, model, text, tmp_path):
    out = ["--out", tmp_path / "run"]
    assert "needs --trees, or --sentences" in refused("rnng", *out)
    assert "needs --trees" in refused("rnng", "--sentences", text, "--stage", "supervised", *out)
    assert "leave --trees unused" in refused(*arguments("--sentences", text, "--stage", "elbo", *out))
    assert f"{text}:1: " in refused("rnng", "--trees", text, *out)
    assert "too few sentences" in refused(*arguments("--limit", 1, *out))
    assert "is a judge" in refused(*arguments("--model", model, *out))
    assert "is an RNNG" in refused(*arguments("--encoder", alone, *out))
    assert "is an RNNG" in refused("refine", "--model", alone, "--sentences", text, *out)
    assert "--width is 9, but" in refused(*arguments("--model", alone, "--width", 9, *out))
    assert "--samples must be at least 2" in refused(*arguments("--samples", 1, *out))
    assert not list(Path(tmp_path).iterdir())
