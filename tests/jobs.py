"""Real jobs of several processes, and what they leave behind."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from ctdist import cli

ROOT = Path(__file__).parent.parent

_ZERO = {"ACCELERATE_USE_DEEPSPEED": "true"}
BACKENDS = {
    "ddp": {},
    "fsdp2": {"ACCELERATE_USE_FSDP": "true", "FSDP_VERSION": "2"},
    "zero2": _ZERO | {"ACCELERATE_DEEPSPEED_ZERO_STAGE": "2"},
    "zero3": _ZERO | {"ACCELERATE_DEEPSPEED_ZERO_STAGE": "3"},
}
DEEPSPEED = [pytest.mark.slow, pytest.mark.skipif(not find_spec("deepspeed"), reason="needs DeepSpeed")]
EVERY_BACKEND = ["ddp", "fsdp2", *(pytest.param(name, marks=DEEPSPEED) for name in ("zero2", "zero3"))]

# Importing takes far longer than a tiny job does, so ranks fork from a process that has done it.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "pytest",
        "ctdist.pipeline.command",
        "transformers.models.roberta.modeling_roberta",
        "torch.utils.tensorboard",
    ]
)


def _rank(arguments, environment, folder, rank, prepare):
    os.setsid()
    os.environ.update(environment)
    for descriptor, name in ((1, "out"), (2, "log")):
        os.dup2(os.open(Path(folder, name), os.O_WRONLY | os.O_APPEND), descriptor)
    torch.set_num_threads(1)
    if prepare:
        prepare(rank)
    cli.run(arguments)


class Job:
    """A command on some ranks, each with the environment that a launcher would give it."""

    def __init__(self, *arguments, ranks=1, backend="ddp", prepare=None):
        self._folder = tempfile.TemporaryDirectory()
        for name in ("out", "log"):
            Path(self._folder.name, name).touch()
        with socket.create_server(("127.0.0.1", 0)) as free:
            shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        shared |= BACKENDS[backend] | dict.fromkeys(
            ["WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_SIZE"], str(ranks)
        )
        self.processes = []
        for rank in range(ranks):
            own = (
                shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} if ranks > 1 or backend != "ddp" else {}
            )
            own |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "-1"}
            given = list(map(str, arguments)), own, self._folder.name, rank, prepare
            self.processes.append(_context.Process(target=_rank, args=given))
            self.processes[-1].start()

    @property
    def log(self):
        return Path(self._folder.name, "log").read_text()

    @property
    def out(self):
        return Path(self._folder.name, "out").read_text()

    @property
    def running(self):
        return any(process.is_alive() for process in self.processes)

    def signal(self, number):
        """Reaches data workers too, as a scheduler's signals do."""
        for process in self.processes:
            if process.is_alive():
                os.killpg(process.pid, number)

    def statuses(self):
        try:
            until(lambda: not self.running, lambda: self.log)
        finally:
            for process in self.processes:
                process.kill()
        return [process.exitcode for process in self.processes]

    def finish(self):
        assert not any(self.statuses()), self.log
        return self


def until(condition, explain=lambda: "", seconds=400, pause=0.002):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(pause)


def launcher(*arguments):
    command = [sys.executable, "-m", "accelerate.commands.launch", "--main_process_port", 0, *arguments]
    return list(map(str, command))


def launch(*arguments, **options):
    return subprocess.run(
        launcher(*arguments), cwd=ROOT, capture_output=True, text=True, timeout=600, **options
    )


def stage_arguments(stage, model, text):
    if stage == "realfake":
        return ["--encoder", model, "--corpus", text, "--precision", "fp32", "--min-words", 4]
    # Exact, since rounding can send a pruned search another way, and jobs are compared within rounding.
    return ["--model", model, "--sentences", text, "--precision", "fp32", "--exact", "--health-every", 0]


def weights(folder):
    return load_file(folder / "model.safetensors")


def column(run, name):
    return [json.loads(line)[name] for line in (run / "metrics.jsonl").read_text().splitlines()]


def steps_taken(run):
    path = run / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def saved_steps(run):
    return [int(path.name[5:]) for path in sorted(run.glob("checkpoints/step-*"))]


def assert_same_run(run, reference, exact=False):
    assert column(run, "step") == column(reference, "step")
    assert column(run, "learning_rate") == column(reference, "learning_rate")
    assert column(run, "loss") == pytest.approx(column(reference, "loss"), abs=0 if exact else 2e-5, rel=0)
    torch.testing.assert_close(
        weights(run / "model"), weights(reference / "model"), atol=0 if exact else 1e-4, rtol=0
    )
