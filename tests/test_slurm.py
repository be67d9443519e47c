"""The scripts in slurm/, submitted to a real Slurm."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from conftest import tiny_model
from jobs import (
    DEEPSPEED,
    Job,
    assert_same_run,
    column,
    saved_steps,
    stage_arguments,
    steps_taken,
    until,
    weights,
)
from slurm_cluster import Cluster
from test_rnng import arguments as rnng_arguments

pytestmark = pytest.mark.slow

STEPS = {"realfake": 1000, "refine": 300}


@pytest.fixture(scope="module")
def slurm():
    if os.geteuid() or not shutil.which("slurmctld", path="/usr/sbin"):
        assert not os.environ.get("CI"), "CI must have Slurm"
        pytest.skip("needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture(scope="module")
def long_run(tmp_path_factory, text):
    """A stage's arguments, with dropout, and what two ranks make of them unbroken."""
    folder = tmp_path_factory.mktemp("long")
    start = tiny_model(folder / "a model's $HOME", dropout=0.1)

    def build(stage):
        arguments = [*stage_arguments(stage, start, text), "--steps", STEPS[stage], "--batch-size", 3]
        arguments += ["--checkpoint-every", 1000]
        Job(stage, *arguments, "--out", folder / stage, ranks=2).finish()
        return arguments, folder / stage

    return build


def training(slurm, job, run, steps=3):
    until(lambda: steps_taken(run) >= steps or slurm.states(job) == ["FAILED"], slurm.logs, pause=0.05)
    assert slurm.states(job) == ["RUNNING"], slurm.logs()


@pytest.mark.parametrize(("stage", "flags"), [("refine", ["--batch"]), ("realfake", [])])
def test_a_signalled_job_saves_requeues_and_ends_as_an_unbroken_one(slurm, long_run, tmp_path, stage, flags):
    arguments, unbroken = long_run(stage)
    run = tmp_path / "my run"
    job = slurm.submit("--nodes=2", f"slurm/{stage}.sh", *arguments, "--out", run)
    training(slurm, job, run)
    slurm("scancel", *flags, "--signal=USR1", job)
    assert slurm.wait(job) == ["COMPLETED"], slurm.logs()
    log = slurm.output(job)
    assert "Requeueing" in log and f"Resuming {run} after step {saved_steps(run)[0]}" in log
    assert "2 ranks with DDP" in log and "\r" not in log and "\x1b" not in log and "Traceback" not in log
    assert_same_run(run, unbroken, exact=True)


def test_an_rnng_job_is_requeued_and_ends_as_an_unbroken_one(slurm, tmp_path):
    command, run = rnng_arguments("--steps", 200, "--validate-every", 50, "--out"), tmp_path / "run"
    Job(*command, tmp_path / "unbroken", ranks=2).finish()
    job = slurm.submit("--nodes=2", "slurm/rnng.sh", *command[1:], run)
    training(slurm, job, run)
    slurm("scancel", "--signal=USR1", job)
    assert slurm.wait(job) == ["COMPLETED"], slurm.logs()
    assert f"Resuming {run} after" in slurm.output(job)
    assert_same_run(run, tmp_path / "unbroken", exact=True)


@pytest.mark.parametrize("partition", ["main", "graceful"])
def test_a_preempted_job_comes_back(slurm, long_run, tmp_path, partition):
    arguments, unbroken = long_run("refine")
    job = slurm.submit("--nodes=2", "-p", partition, "slurm/refine.sh", *arguments, "--out", tmp_path)
    training(slurm, job, tmp_path)
    slurm.submit("--nodes=2", "--exclusive", "-p", "urgent", "--wrap", "true")
    assert slurm.wait(job) == ["COMPLETED"], slurm.logs()
    assert "Stopped by SIGTERM" in slurm.output(job) and "Resuming" in slurm.output(job)
    assert_same_run(tmp_path, unbroken, exact=True)


def test_the_time_limit_requeues_and_cancelling_does_not(slurm, tmp_path, model, text):
    arguments = [*stage_arguments("realfake", model, text), "--steps", 10**6, "--out", tmp_path]
    job = slurm.submit("--time=3", "slurm/realfake.sh", "--launch", "single", *arguments)
    until(lambda: saved_steps(tmp_path) and "Resuming" in slurm.output(job), slurm.logs, pause=0.2)
    training(slurm, job, tmp_path, saved_steps(tmp_path)[-1] + 1)
    slurm("scancel", job)
    assert slurm.wait(job) == ["CANCELLED"]
    assert "Warned of the job's end" in slurm.output(job)
    assert saved_steps(tmp_path)[-1] == steps_taken(tmp_path)


@pytest.mark.parametrize(
    ("flags", "launch", "said"),
    [
        (["--nodes=2", "--gres=gpu:2"], "launch/fsdp2.yaml", "4 ranks with FSDP2"),
        pytest.param(["--nodes=2"], "deepspeed-zero3", "2 ranks with DeepSpeed ZeRO-3", marks=DEEPSPEED),
    ],
)
def test_the_allocation_decides_the_ranks(slurm, tmp_path, model, text, flags, launch, said):
    arguments = [*stage_arguments("refine", model, text), "--steps", 3]
    Job("refine", *arguments, "--out", tmp_path / "one").finish()
    job = slurm.submit(*flags, "slurm/refine.sh", "--launch", launch, *arguments, "--out", tmp_path / "run")
    assert slurm.wait(job) == ["COMPLETED"], slurm.logs()
    assert said in slurm.output(job)
    assert_same_run(tmp_path / "run", tmp_path / "one")


def test_a_failing_job_is_not_requeued(slurm, tmp_path, model):
    job = slurm.submit(
        "--nodes=2", "slurm/refine.sh", "--model", model, "--sentences", "no such", "--out", tmp_path
    )
    assert slurm.wait(job) == ["FAILED"]
    assert "no such: no such file" in slurm.output(job) and "Requeueing" not in slurm.output(job)


def test_the_pipeline_refines_one_judge_four_times(slurm, tmp_path, model, text):
    arguments = ["--corpus", text, "--realfake.encoder", model, "--realfake.steps", 2, "--refine.steps", 2]
    arguments += ["--distill.steps", 2, "--evaluate.max-words", 8, "--out", tmp_path / "the runs"]
    said = slurm("slurm/pipeline.sh", f"--output={slurm.folder}/%j.log", "-c", 2, "--", *arguments)
    assert slurm.wait(said.splitlines()[1].split()[2].rstrip(":")) == ["COMPLETED"] * 4, slurm.logs()
    restarts = [tmp_path / f"the runs/restart-{number}" for number in range(4)]
    configs = [yaml.safe_load((run / "config.yaml").read_text()) for run in restarts]
    assert [config["seed"] for config in configs] == [0, 1, 2, 3]
    assert {config["model"] for config in configs} == {str(tmp_path / "the runs/judge")}
    assert (
        len({weights(run / "refine/model")["classifier.dense.weight"].sum().item() for run in restarts}) == 4
    )
    assert all(column(run, "stage")[-1] == "evaluate" for run in [*restarts, tmp_path / "the runs/judge"])


def test_a_job_runs_offline_after_fetch(slurm, tmp_path, text):
    """The cluster's namespace has no route out."""
    encoder = ["--realfake.encoder", "sentence-transformers/all-MiniLM-L6-v2"]
    cache = {"HF_HUB_CACHE": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-m", "ctdist", "fetch", *encoder], env=os.environ | cache, check=True)
    arguments = ["--corpus", text, "--realfake.steps", 2, "--refine.steps", 1, "--evaluate.max-words", 6]
    arguments += ["--distill.steps", 2]
    job = slurm.submit("slurm/run.sh", *encoder, *arguments, "--out", tmp_path / "run", **cache)
    assert slurm.wait(job) == ["COMPLETED"], slurm.logs()
    assert "right-branching" in slurm.output(job)
