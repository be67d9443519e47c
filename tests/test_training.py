import pytest
import torch
import transformers
from conftest import tiny_model
from jobs import column, stage_arguments, weights

from ctdist.corpus.order import Order
from ctdist.corpus.shards import Shards
from ctdist.judge.storage import load_encoder, load_judge
from ctdist.options import RealFakeOptions, TrainingOptions
from ctdist.realfake import Steps
from ctdist.student import storage as students
from ctdist.training.loop import learning_rate
from ctdist.training.ranks import deal


def steps_of(ctdist, tmp_path, model, text):
    ctdist("shard", text, "--out", tmp_path / "shards")
    order = Order(Shards(tmp_path / "shards"), RealFakeOptions(min_words=4))
    return Steps(order, load_judge(model).vocabulary, slice(None))


def test_no_kernel_is_fetched_from_the_hub(model):
    networks = load_encoder(str(model)).classifier, students.load_encoder(str(model), None).classifier
    assert not any(network.train().use_kernels for network in networks)


def test_realfake_matches_a_plain_training_loop(ctdist, tmp_path, model, text):
    arguments = ["--steps", 4, "--warmup", 0.5, "--learning-rate", 1e-3, "--micro-batch-tokens", 200]
    ctdist("realfake", *stage_arguments("realfake", model, text), *arguments, "--out", tmp_path / "run")
    steps = steps_of(ctdist, tmp_path, model, text)
    plain = transformers.AutoModelForSequenceClassification.from_pretrained(model).train()
    losses, optimizer = [], torch.optim.Adam(plain.parameters(), betas=(0.9, 0.999), eps=1e-6)
    for step, rate in enumerate([5e-4, 1e-3, 1e-3, 1e-3]):
        part = steps[step]
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, part.sequences)), True, 1)
        loss = plain(input_ids=ids, attention_mask=ids != 1, labels=torch.tensor(part.real).long()).loss
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert column(tmp_path / "run", "loss") == pytest.approx(losses, abs=1e-5)
    torch.testing.assert_close(weights(tmp_path / "run/model"), dict(plain.state_dict()), atol=5e-5, rtol=0)


def test_a_step_holds_32_real_sentences_and_32_fakes(ctdist, tmp_path, model, text):
    steps = steps_of(ctdist, tmp_path, model, text)
    corpus = sorted(steps.vocabulary.encode(steps.order.words(row)) for row in range(33))
    parts = [steps[step] for step in range(3)]
    real = [
        [ids for ids, is_real in zip(part.sequences, part.real, strict=True) if is_real] for part in parts
    ]
    assert (len(parts[0].sequences), len(real[0])) == (64, 32)
    assert sorted(real[0] + real[1]) == corpus
    assert steps[0] == parts[0] != parts[2]


@pytest.mark.parametrize("kind", ["roberta", "electra"])
@pytest.mark.parametrize("stage", ["realfake", "refine"])
def test_bf16_training_follows_fp32(ctdist, tmp_path, text, stage, kind):
    command = [stage, *stage_arguments(stage, tiny_model(tmp_path / "start", kind), text), "--steps", 2]
    for precision in ("fp32", "bf16"):
        ctdist(*command, "--precision", precision, "--out", tmp_path / precision)
    assert column(tmp_path / "bf16", "loss")[0] == pytest.approx(
        column(tmp_path / "fp32", "loss")[0], abs=0.05
    )
    assert {weight.dtype for weight in weights(tmp_path / "bf16/model").values()} == {torch.float32}


def test_the_bonus_changes_what_refinement_learns(ctdist, tmp_path, model, text):
    for bonus in (0, 0.5):
        arguments = ["--steps", 1, "--boundary-bonus", bonus, "--out", tmp_path / str(bonus)]
        ctdist("refine", *stage_arguments("refine", model, text), *arguments)
    assert column(tmp_path / "0", "loss") != column(tmp_path / "0.5", "loss")


def test_another_run_is_never_touched(ctdist, refused, tmp_path, model, text):
    run, other = tmp_path / "run", tmp_path / "other.txt"
    command = ["realfake", "--encoder", model, "--steps", 1, "--out", run]
    ctdist(*command, "--corpus", text)
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}

    other.write_text(text.read_text())
    ctdist(*command, "--corpus", other, "--workers", 0)
    assert "finished already" in ctdist.log
    other.write_text(text.read_text() + "One more line.\n")
    assert "other corpus data" in refused(*command, "--corpus", other)
    assert "seed was 0, not 1" in refused(*command, "--corpus", text, "--seed", 1)
    assert "another starting model" in refused(*command, "--corpus", text, "--encoder", run)
    assert "command was realfake" in refused("refine", "--model", model, "--out", run)
    assert "not a run" in refused(*command, "--corpus", text, "--out", tmp_path)
    assert all(path.read_bytes() == content for path, content in before.items() if path.name != ".lock")


def test_a_failed_start_leaves_nothing_in_the_way(refused, tmp_path, model):
    (tmp_path / "empty.txt").write_text("\n\n")
    command = ["realfake", "--encoder", model, "--corpus", tmp_path / "empty.txt", "--out", tmp_path / "run"]
    assert "empty.txt: the corpus is empty" in refused(*command)
    assert not (tmp_path / "run").exists()


def test_a_diverging_run_exports_nothing(refused, tmp_path, model, text):
    command = ["realfake", *stage_arguments("realfake", model, text), "--steps", 9, "--learning-rate", 1e30]
    assert "the loss is nan" in refused(*command, "--out", tmp_path / "run")
    assert not (tmp_path / "run/model").exists()


def test_dealing_balances_cost():
    assert deal([1, 8, 3, 4], 2) == [[1], [3, 2, 0]]
    assert deal([5], 3) == [[0], [], []]


def test_the_rate_rises_holds_and_falls():
    options = TrainingOptions(learning_rate=8, warmup=0.2, decay=0.4)
    assert [learning_rate(options, step, 10) for step in range(10)] == [4, 8, 8, 8, 8, 8, 8, 6, 4, 2]
