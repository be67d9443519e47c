"""Jobs that are killed, signalled or starved, and checkpoints that are damaged."""

import os
import resource
import shutil
import signal
import threading
import time
from functools import partial
from random import Random

import pytest
import torch
import transformers
from conftest import tiny_model
from jobs import Job, assert_same_run, column, saved_steps, stage_arguments, steps_taken, until, weights

from ctdist import realfake
from ctdist.judge.scorer import Scorer
from ctdist.training import checkpoint, loop

STEPS = 12


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("start"), dropout=0.1)


@pytest.fixture(scope="module")
def command(start, text):
    def build(stage="realfake"):
        # Five steps an epoch, so that most stops fall in a later one.
        settings = ["--steps", STEPS, "--batch-size", 8, "--learning-rate", 1e-3, "--checkpoint-every", 2]
        return [stage, *stage_arguments(stage, start, text), *settings]

    return build


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("unbroken")

    def run(stage="realfake", ranks=1, backend="ddp"):
        out = folder / f"{stage}-{ranks}-{backend}"
        if not out.exists():
            Job(*command(stage), "--out", out, ranks=ranks, backend=backend).finish()
        return out

    return run


@pytest.fixture
def stopped(tmp_path, unbroken):
    """A run of two ranks, with checkpoints of steps 8 and 10."""
    return shutil.copytree(
        unbroken(ranks=2), tmp_path / "run", ignore=shutil.ignore_patterns("model", "step-*12")
    )


def kill_at_file_call(count, rank):
    """SIGKILL as a checkpoint, the metrics or the model is being made durable, renamed or deleted."""
    calls = iter(range(10**6))

    def fatal(function):
        def call(*arguments, **options):
            if rank == 0 and next(calls) == count:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    for name in ("fsync", "rename", "replace", "unlink"):
        setattr(os, name, fatal(getattr(os, name)))


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 8)) for n in range(32)])
def test_sigkill_at_any_moment_changes_no_bit(tmp_path, command, unbroken, seed):
    rng, run = Random(seed), tmp_path / "run"
    stage, ranks, backend = [
        ("realfake", 1, "ddp"), ("realfake", 2, "ddp"), ("refine", 1, "ddp"), ("refine", 2, "fsdp2"),
    ][seed % 4]  # fmt: skip
    start = partial(Job, *command(stage), "--out", run, ranks=ranks, backend=backend)
    if seed // 4 % 2:
        job = start(prepare=partial(kill_at_file_call, rng.randrange(110)))
    else:
        job, step = start(), rng.randrange(STEPS - 3)
        until(lambda: (run.exists() and steps_taken(run) >= step) or not job.running)
        time.sleep(rng.random() * 0.02)
        job.signal(signal.SIGKILL)
    assert job.statuses()[0] == -signal.SIGKILL, job.log
    assert "damaged" not in start().finish().log
    assert_same_run(run, unbroken(stage, ranks, backend), exact=True)
    assert not list(run.glob("**/.partial*"))


def signal_at_step(number, at, ranks, rank):
    schedule = loop.learning_rate

    def rate(options, step, steps):
        if step == at and rank in ranks:
            for _ in range(2 if number == signal.SIGTERM else 1):
                os.killpg(0, number)
        return schedule(options, step, steps)

    loop.learning_rate = rate


@pytest.mark.parametrize(
    ("number", "signalled"), [(signal.SIGTERM, (0, 1)), (signal.SIGUSR1, (1,)), (signal.SIGINT, (0, 1))]
)
def test_a_signal_saves_the_step_and_stops_every_rank(tmp_path, command, unbroken, number, signalled):
    job = Job(*command(), "--out", tmp_path, ranks=2, prepare=partial(signal_at_step, number, 6, signalled))
    assert job.statuses() == [128 + number] * 2, job.log
    assert "saved after step 7" in job.log and "Traceback" not in job.log
    assert saved_steps(tmp_path) == [4, 6, 7] and not (tmp_path / "model").exists()
    Job(*command(), "--out", tmp_path, ranks=2).finish()
    assert_same_run(tmp_path, unbroken(ranks=2), exact=True)


def signal_while_charting(rank):
    """In the fourth step. The scorer loads weights when it is made, and before each step."""
    score, load, loads = Scorer.log_odds, Scorer.load, []

    def log_odds(*arguments):
        if len(loads) == 5 and rank == 1:
            os.kill(os.getpid(), signal.SIGUSR1)
        return score(*arguments)

    Scorer.log_odds = log_odds
    Scorer.load = lambda *arguments: loads.append(load(*arguments))


def test_a_signal_does_not_wait_for_charts(tmp_path, command, unbroken):
    start = partial(Job, *command("refine"), "--out", tmp_path, ranks=2, backend="fsdp2")
    assert start(prepare=signal_while_charting).statuses() == [128 + signal.SIGUSR1] * 2
    assert saved_steps(tmp_path) == [2, 3]
    start().finish()
    assert_same_run(tmp_path, unbroken("refine", 2, "fsdp2"), exact=True)


def test_a_dead_rank_ends_the_job(tmp_path, command):
    job = Job(*command(), "--out", tmp_path, ranks=2, prepare=partial(signal_at_step, signal.SIGKILL, 6, [1]))
    assert job.statuses() == [1, -signal.SIGKILL]
    assert "lost contact with another rank" in job.log and "Traceback" not in job.log
    assert checkpoint.newest_good(tmp_path / "checkpoints")[0].step >= 4


def test_checkpoints_are_written_by_time_and_pruned(ctdist, tmp_path, command):
    ctdist(*command(), "--checkpoint-every", 5, "--out", tmp_path / "steps")
    assert saved_steps(tmp_path / "steps") == [5, 10, 12]
    ctdist(*command(), "--checkpoint-minutes", 0, "--keep-checkpoints", 4, "--out", tmp_path / "time")
    assert saved_steps(tmp_path / "time") == [9, 10, 11, 12]


def test_training_goes_on_while_a_checkpoint_is_written(ctdist, tmp_path, command, monkeypatch):
    write, run = checkpoint.write_shard, tmp_path / "run"

    def slow(*arguments):
        assert threading.current_thread() is not threading.main_thread()
        until(lambda: steps_taken(run) >= 9, seconds=60)
        return write(*arguments)

    ctdist(*command(), "--checkpoint-every", 5, "--out", tmp_path / "plain")
    monkeypatch.setattr(checkpoint, "write_shard", slow)
    ctdist(*command(), "--checkpoint-every", 5, "--out", run)
    late, prompt = (
        checkpoint.Checkpoint(tmp_path / n / "checkpoints/step-000000005") for n in ("run", "plain")
    )
    torch.testing.assert_close(late.weights(), prompt.weights(), atol=0, rtol=0)


DAMAGE = {
    "truncated": lambda path: os.truncate(path, 100),
    "missing": lambda path: path.unlink(),
    "damaged": lambda path: path.write_bytes(path.read_bytes()[:-4] + b"\1\2\3\4"),
}


@pytest.mark.parametrize(
    ("name", "fault"),
    [*(("rank-00001.safetensors", fault) for fault in DAMAGE), ("checkpoint.json", "missing")],
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_used(stopped, command, unbroken, name, fault):
    path = stopped / "checkpoints/step-000000010" / name
    DAMAGE[fault](path)
    log = Job(*command(), "--out", stopped, ranks=2).finish().log
    assert f"{path} is {fault}" in log and "after step 8" in log
    assert_same_run(stopped, unbroken(ranks=2), exact=True)


def test_a_run_with_no_whole_checkpoint_is_left_alone(refused, stopped, command):
    for path in stopped.glob("checkpoints/*/rank-00000.safetensors"):
        path.unlink()
    assert "no earlier checkpoint is whole" in refused(*command(), "--out", stopped)
    assert (saved_steps(stopped), steps_taken(stopped)) == ([8, 10], STEPS)


def test_a_newer_format_is_refused_and_not_called_damaged(refused, stopped, command):
    (stopped / "checkpoints/step-000000010/checkpoint.json").write_text('{"format_version": 99}')
    assert "format version 99" in refused(*command(), "--out", stopped)
    assert saved_steps(stopped) == [8, 10]


def connect_slowly(rank):
    """The second rank still needs the first one's store after the first has connected."""
    new_group = torch.distributed.new_group

    def slowly(**settings):
        group = new_group(**settings)
        time.sleep(rank)
        torch.distributed.distributed_c10d._get_default_store().add("connected", 1)
        return group

    torch.distributed.new_group = slowly


def test_a_fault_at_the_start_is_named_by_a_rank_that_connects_late(start, text):
    job = Job("parse", "--model", start, text, "--device", "mps", ranks=2, prepare=connect_slowly)
    assert job.statuses() == [2, 2], job.log
    assert job.log.count("is for one process") == 2


def limit_files(rank):
    """The kernel refuses the second rank's shard, as a full disk would."""
    if rank == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))


def test_a_full_disk_ends_the_job_and_spares_the_last_checkpoint(stopped, command, unbroken):
    arguments = [*command(), "--keep-checkpoints", 1, "--checkpoint-every", 1, "--out", stopped]
    job = Job(*arguments, ranks=2, prepare=limit_files)
    assert job.statuses() == [2, 2], job.log
    assert "cannot write the checkpoint of step 11" in job.log and "File too large" in job.log
    assert sorted(path.name for path in stopped.glob("checkpoints/*")) == ["step-000000008", "step-000000010"]
    Job(*arguments, ranks=2).finish()
    assert_same_run(stopped, unbroken(ranks=2), exact=True)


def poison(what, rank):
    loss = realfake.Examples.__call__

    def poisoned(self, *arguments):
        value = loss(self, *arguments)
        if rank == 1 and self.weight and what == "gradient":
            value.register_hook(lambda gradient: gradient * torch.nan)
        return value * torch.nan if rank == 1 and self.weight and what == "loss" else value

    realfake.Examples.__call__ = poisoned


@pytest.mark.parametrize(("what", "said"), [("loss", "the loss is nan at step 11"), ("gradient", "is nan")])
def test_nothing_that_is_not_finite_is_saved(stopped, command, what, said):
    arguments = [*command(), "--keep-checkpoints", 1, "--checkpoint-every", 1, "--out", stopped]
    job = Job(*arguments, ranks=2, prepare=partial(poison, what))
    assert job.statuses() == [2, 2], job.log
    assert said in job.log
    assert saved_steps(stopped) == [8, 10] and not (stopped / "model").exists()


def test_a_second_job_is_refused_and_a_killed_one_blocks_nothing(refused, tmp_path, command):
    arguments = [*command(), "--steps", 10**6, "--out", tmp_path]
    job = Job(*arguments)
    until(lambda: saved_steps(tmp_path) or not job.running)
    assert "another job is using this run" in refused(*arguments)
    job.processes[0].kill()  # its data worker lives on for a few seconds
    assert "seed was 0, not 1" in refused(*arguments, "--seed", 1)


def test_any_checkpoint_exports_to_a_plain_model(ctdist, refused, tmp_path, command, unbroken, start):
    run = unbroken("refine", 2, "fsdp2")
    ctdist("export", run, "--out", tmp_path / "last")
    torch.testing.assert_close(weights(tmp_path / "last"), weights(run / "model"), atol=0, rtol=0)

    # Moved away from its run, as if copied off the cluster.
    moved = shutil.copytree(run / "checkpoints/step-000000008", tmp_path / "moved")
    ctdist("export", moved, "--out", tmp_path / "early")
    plain, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "early", output_loading_info=True
    )
    assert not any(report.values())
    Job(
        *command("refine"), "--steps", 8, "--warmup", 0.15, "--out", tmp_path / "8", ranks=2, backend="fsdp2"
    ).finish()
    assert column(tmp_path / "8", "learning_rate") == pytest.approx(column(run, "learning_rate")[:8])
    torch.testing.assert_close(dict(plain.state_dict()), weights(tmp_path / "8/model"))
    assert len({path.stat().st_mode for path in (tmp_path / "early").iterdir()}) == 1

    assert "already holds" in refused("export", moved, "--out", tmp_path / "last")
    assert "ctdist export" in refused("parse", "--model", moved, start / "merges.txt")
    os.truncate(moved / "rank-00001.safetensors", 10)
    assert "rank-00001.safetensors is truncated" in refused("export", moved, "--out", tmp_path / "none")
    assert not (tmp_path / "none").exists()
