"""Any back end, on any number of ranks, computes the update of one process."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from conftest import sample_lines, tiny_model
from jobs import (
    DEEPSPEED,
    EVERY_BACKEND,
    ROOT,
    Job,
    assert_same_run,
    column,
    launch,
    launcher,
    stage_arguments,
    steps_taken,
    until,
    weights,
)  # fmt: skip

from ctdist.errors import InputError
from ctdist.parsing.chart import scorers_of
from ctdist.training import launch as launches

STAGES = ["realfake", "refine"]


def command(stage, model, text):
    # 33 sentences: each epoch's third batch has one, which leaves ranks with nothing.
    settings = ["--steps", 5, "--batch-size", 16, "--learning-rate", 1e-3, "--warmup", 0.6]
    return [stage, *stage_arguments(stage, model, text), *settings, "--checkpoint-every", 2]


@pytest.fixture(scope="module")
def alone(tmp_path_factory, model, text):
    folder = tmp_path_factory.mktemp("alone")
    for stage in STAGES:
        Job(*command(stage, model, text), "--out", folder / stage).finish()
        trained = weights(folder / stage / "model")
        assert max((trained[name] - start).abs().max() for name, start in weights(model).items()) > 1e-3
    return folder


def rewound(run, target):
    """The run as it stood at its checkpoint of step 2, before the end of its first epoch."""
    return shutil.copytree(run, target, ignore=shutil.ignore_patterns("model", "step-*[45]"))


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("backend", EVERY_BACKEND)
def test_two_ranks_match_one_and_resume_on_one_or_three(tmp_path, model, text, alone, stage, backend):
    # A small budget gives the ranks unequal numbers of passes.
    arguments = [*command(stage, model, text), "--micro-batch-tokens", 150]
    job = Job(*arguments, "--out", tmp_path / "two", ranks=2, backend=backend).finish()
    assert job.out == ""
    assert len(list(tmp_path.glob("two/checkpoints/step-*5/rank-*"))) == 2
    assert_same_run(tmp_path / "two", alone / stage)
    for ranks in (1, 3):
        run = rewound(tmp_path / "two", tmp_path / f"two-{ranks}")
        assert "after step 2" in Job(*arguments, "--out", run, ranks=ranks, backend=backend).finish().log
        assert_same_run(run, alone / stage)


@pytest.mark.parametrize("ranks", [1, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("backend", EVERY_BACKEND)
def test_two_ranks_resume_what_one_or_three_saved(tmp_path, model, text, alone, backend, ranks):
    arguments = command("realfake", model, text)
    Job(*arguments, "--out", tmp_path / "first", ranks=ranks, backend=backend).finish()
    run = rewound(tmp_path / "first", tmp_path / "run")
    assert "after step 2" in Job(*arguments, "--out", run, ranks=2, backend=backend).finish().log
    assert_same_run(run, alone / "realfake")


def test_a_run_may_change_its_back_end(tmp_path, model, text, alone):
    run = rewound(alone / "refine", tmp_path / "run")
    Job(*command("refine", model, text), "--out", run, ranks=2, backend="fsdp2").finish()
    assert_same_run(run, alone / "refine")


@pytest.mark.parametrize("backend", EVERY_BACKEND)
def test_three_ranks_resume_bit_for_bit_with_dropout(tmp_path, text, backend):
    """Three, since the order of a sum of two cannot matter."""
    arguments = command("realfake", tiny_model(tmp_path / "start", dropout=0.1), text)
    Job(*arguments, "--out", tmp_path / "unbroken", ranks=3, backend=backend).finish()
    run = rewound(tmp_path / "unbroken", tmp_path / "run")
    Job(*arguments, "--out", run, ranks=3, backend=backend).finish()
    assert_same_run(run, tmp_path / "unbroken", exact=True)


def test_more_ranks_draw_dropout_from_the_step_alone(tmp_path, text):
    arguments = command("realfake", tiny_model(tmp_path / "start", dropout=0.1), text)
    Job(*arguments, "--out", tmp_path / "one").finish()
    for name in "ab":
        Job(*arguments, "--out", rewound(tmp_path / "one", tmp_path / name), ranks=2).finish()
    assert_same_run(tmp_path / "a", tmp_path / "b", exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("backend", EVERY_BACKEND)
@pytest.mark.parametrize(("kind", "precision", "gap"), [("electra", "fp32", 2e-5), ("roberta", "bf16", 0.05)])
def test_other_encoders_and_bf16_on_every_back_end(tmp_path, text, backend, kind, precision, gap):
    arguments = [*command("refine", tiny_model(tmp_path / "start", kind), text), "--steps", 2]
    arguments += ["--precision", precision]
    Job(*arguments, "--out", tmp_path / "one").finish()
    Job(*arguments, "--out", tmp_path / "two", ranks=2, backend=backend).finish()
    assert column(tmp_path / "two", "loss") == pytest.approx(column(tmp_path / "one", "loss"), abs=gap)


@pytest.mark.parametrize(
    ("file", "said"),
    [
        ("cpu-2", "2 ranks with DDP"),
        pytest.param("single", "Computing on cpu", marks=pytest.mark.slow),
        pytest.param("k80", "Computing on cpu", marks=pytest.mark.slow),
        pytest.param("multi-gpu", "2 ranks with DDP", marks=pytest.mark.slow),
        pytest.param("fsdp2", "2 ranks with FSDP2", marks=pytest.mark.slow),
        pytest.param("deepspeed-zero2", "2 ranks with DeepSpeed ZeRO-2", marks=DEEPSPEED),
        pytest.param("deepspeed-zero3", "2 ranks with DeepSpeed ZeRO-3", marks=DEEPSPEED),
    ],
)
def test_each_launch_file(tmp_path, model, text, alone, file, said):
    stage, *arguments = command("refine", model, text)
    result = launch(
        "--config_file", f"launch/{file}.yaml", f"ctdist/{stage}.py", *arguments, "--out", tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert said in result.stderr
    assert_same_run(tmp_path, alone / stage)


@pytest.mark.slow
def test_a_launch_that_starts_too_few_processes_stops(tmp_path):
    result = launch("--cpu", "--num_processes", 2, "ctdist/realfake.py", "--out", tmp_path / "run")
    assert result.returncode
    assert "this launch starts one" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("file", "count"), [("single", 1), ("cpu-2", 2)])
def test_ranks_do_not_outlive_a_killed_launcher(tmp_path, model, text, file, count):
    arguments = [*stage_arguments("realfake", model, text), "--steps", 10**6, "--out", tmp_path]
    process = subprocess.Popen(
        launcher("--config_file", f"launch/{file}.yaml", "ctdist/realfake.py", *arguments), cwd=ROOT
    )
    until(lambda: steps_taken(tmp_path) or process.poll() is not None)
    ranks = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGKILL)
    assert len(ranks) == count
    until(lambda: all(not rank.is_running() or rank.status() == "zombie" for rank in ranks), seconds=30)


@pytest.mark.parametrize(
    ("environment", "named"),
    [
        ({"ACCELERATE_USE_MEGATRON_LM": "true"}, "MEGATRON"),
        ({"ACCELERATE_USE_FSDP": "true", "FSDP_OFFLOAD_PARAMS": "true"}, "OFFLOAD"),
        ({"ACCELERATE_USE_CPU": "True", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}, "starts one"),
        ({"ACCELERATE_USE_DEEPSPEED": "true", "ACCELERATE_GRADIENT_CLIPPING": "1.0"}, "gradient_clipping"),
        ({"ACCELERATE_USE_DEEPSPEED": "true", "ACCELERATE_DEEPSPEED_ZERO_STAGE": "0"}, "1, 2 or 3"),
    ],
)
def test_launches_that_cannot_be_honoured(environment, named, monkeypatch):
    monkeypatch.setattr(launches, "find_spec", lambda _: True)
    with pytest.raises(InputError, match=named):
        launches.read(environment)


def test_a_deepspeed_file_may_tune_zero_but_not_the_update(tmp_path, monkeypatch):
    monkeypatch.setattr(launches, "find_spec", lambda _: True)
    path, zero = tmp_path / "zero.json", {"stage": 3, "reduce_bucket_size": 1000}
    environment = {"ACCELERATE_USE_DEEPSPEED": "true", "ACCELERATE_DEEPSPEED_CONFIG_FILE": str(path)}
    path.write_text(json.dumps({"zero_optimization": zero}))
    assert launches.read(environment).zero == zero
    path.write_text(json.dumps({"zero_optimization": zero, "optimizer": {"type": "Lamb"}}))
    with pytest.raises(InputError, match="optimizer is not supported"):
        launches.read(environment)


def test_ranks_parse_each_sentence_once_and_in_order(tmp_path, model):
    lines = [*[line for line in sample_lines() if len(line.split()) <= 12][:41], "Yes", "?"]
    (tmp_path / "text.txt").write_text("\n".join(lines))
    arguments = ["parse", "--model", model, "--precision", "fp32", tmp_path / "text.txt"]
    expected = Job(*arguments).finish().out
    assert len(expected.splitlines()) == len(lines)
    assert Job(*arguments, ranks=3).finish().out == expected


@pytest.mark.slow
def test_ranks_parse_standard_input(model, text):
    arguments = ["--model", model, "--precision", "fp32"]
    result = launch(
        "--config_file", "launch/cpu-2.yaml", "ctdist/parse.py", *arguments, input=text.read_text()
    )
    assert result.stdout == Job("parse", *arguments, text).finish().out, result.stderr


def test_two_ranks_run_and_score_the_pipeline_as_one_does(tmp_path, model, text):
    arguments = ["run", "--corpus", text, "--realfake.encoder", model, "--precision", "fp32"]
    arguments += ["--realfake.steps", 2, "--refine.steps", 1, "--refine.exact", "--evaluate.max-words", 9]
    arguments += ["--until", "refine"]
    one = Job(*arguments, "--out", tmp_path / "one").finish()
    assert "right-branching" in one.out
    assert Job(*arguments, "--out", tmp_path / "two", ranks=2).finish().out == one.out


@pytest.mark.parametrize(("tests", "ranks"), [(0, 2), (1, 3), (1000, 8), (1001, 32)])
def test_every_test_has_one_scorer_and_counts_are_even(tests, ranks):
    counts = np.bincount(scorers_of(tests, ranks), minlength=ranks)
    assert (len(counts), counts.sum()) == (ranks, tests)
    assert counts.max() - counts.min() <= 1


def test_metrics_reach_the_file_and_tensorboard(tmp_path, model, text):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    arguments = command("realfake", model, text)
    Job(*arguments, "--out", tmp_path / "first").finish()
    run = rewound(tmp_path / "first", tmp_path / "run")
    Job(*arguments, "--out", run, ranks=2).finish()
    assert [len(shares) for shares in column(run, "idle_share")] == [1, 1, 2, 2, 2]
    assert column(run, "idle_share")[2][1] > 0  # the batch of one sentence
    sentences = torch.tensor(column(run, "sentences_per_second")) * torch.tensor(column(run, "seconds"))
    assert sentences.tolist() == pytest.approx([16, 16, 1, 16, 16], rel=0.05)
    assert all(0.05 < peak < 16 for peak in column(run, "peak_memory_gib"))
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")
    assert [event.step for event in events] == column(run, "step")
    assert [event.value for event in events] == pytest.approx(column(run, "loss"))


@pytest.mark.parametrize("backend", [pytest.param("zero2", marks=DEEPSPEED)])
def test_deepspeed_leaves_nothing_in_shared_memory(tmp_path, model, text, backend):
    before = set(Path("/dev/shm").glob("deepspeed*"))
    arguments = [*stage_arguments("realfake", model, text), "--steps", 2, "--out", tmp_path]
    Job("realfake", *arguments, ranks=2, backend=backend).finish()
    assert set(Path("/dev/shm").glob("deepspeed*")) <= before


def test_ranks_share_a_pruned_step_in_the_default_precision(tmp_path, model, text):
    losses = []
    for ranks in (1, 3):
        out = tmp_path / str(ranks)
        arguments = ["--model", model, "--sentences", text, "--steps", 1, "--batch-size", 5, "--out", out]
        Job("refine", *arguments, ranks=ranks).finish()
        losses += column(out, "loss")
    assert losses[1] == pytest.approx(losses[0], abs=5e-3)
