"""`ctdist slurm`: what the scripts in slurm/ do. It starts a launcher on each node, and requeues the job."""

import argparse
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from ctdist import cli, folders
from ctdist.arguments import parse_options
from ctdist.corpus import files
from ctdist.errors import InputError

log = logging.getLogger(__name__)

_STAGES = ("realfake", "refine", "distill", "rnng", "run")
_USAGE = f"usage: ctdist slurm {'|'.join(_STAGES)}|pipeline [--launch FILE] [OPTIONS]"
_SELF = (sys.executable, "-m", "ctdist", "slurm")
# The scripts ask for their warning 120 s before the time limit.
_SECONDS_TO_SAVE = 100
_MOST_REQUEUES = 100


def main(arguments: Sequence[str]) -> None:
    command, *rest = arguments or ["--help"]
    if command in ("-h", "--help"):
        print(_USAGE)
    elif command == "pipeline":
        _submit_pipeline(rest)
    elif command == "node":
        sys.exit(_run_node(*rest))
    elif command in _STAGES:
        sys.exit(_run_job(command, rest))
    else:
        raise InputError(_USAGE)


def _slurm(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise InputError(f"{command[0]} failed: {' '.join(result.stderr.split())}")
    return result.stdout.strip()


def _take(name: str, default: str, arguments: Sequence[str]) -> tuple[str, list[str]]:
    """One option of our own, and the other arguments as they were."""
    parser = argparse.ArgumentParser(prog="ctdist slurm", add_help=False, allow_abbrev=False)
    parser.add_argument(name, dest="value", default=default)
    found, rest = parser.parse_known_args(arguments)
    return found.value, rest


def _options(stage: str, arguments: Sequence[str]) -> Any:
    return parse_options(stage, cli.COMMANDS[stage][0], arguments)


def _launch_file(name: str) -> Path:
    return folders.named_file(name, "launch", "launch file").resolve()


def _job() -> str:
    """One task of an array has the whole array's number, so a task is named by its index."""
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ["SLURM_JOB_ID"]


def _submit_pipeline(arguments: list[str]) -> None:
    """As in the paper: one judge, refined several times."""
    divide = arguments.index("--") if "--" in arguments else -1
    flags, arguments = arguments[: max(divide, 0)], arguments[divide + 1 :]
    restarts, arguments = _take("--restarts", "4", arguments)
    if not restarts.isdecimal() or not int(restarts):
        raise InputError(f"--restarts must be at least 1, not {restarts}")
    # Faults should not wait in the queue.
    launch, own = _take("--launch", "multi-node", arguments)
    _launch_file(launch)
    options = _options("run", own)
    files.expand(options.corpus + options.sentences + options.gold)
    files.expand(options.label.text + options.label.validation)

    def submit(more_flags: list[str], more_arguments: list[str]) -> str:
        script = str(folders.bundled("slurm") / "run.sh")
        job = _slurm("sbatch", "--parsable", *flags, *more_flags, script, *arguments, *more_arguments)
        return job.partition(";")[0]

    judge, after = options.model or str(Path(options.out) / "judge"), []
    if options.model is None:
        first = submit([], ["--until", "realfake", "--out", judge])
        after = [f"--dependency=afterok:{first}", "--kill-on-invalid-dep=yes"]
        print(f"Submitted job {first}: real/fake training, into {judge}")
    array = submit([f"--array=0-{int(restarts) - 1}", *after], ["--model", judge, "--restarts", "1"])
    print(f"Submitted job {array}: {restarts} restarts of refinement, into {Path(options.out) / 'restart-N'}")


def _run_job(stage: str, arguments: list[str]) -> int:
    """The batch step, on the allocation's first node."""
    launch, arguments = _take("--launch", "multi-node", arguments)
    options = _options(stage, arguments)
    if "SLURM_JOB_ID" not in os.environ:
        raise InputError(f"this is not a Slurm job; submit it with `sbatch slurm/{stage}.sh`")
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        out = Path(options.out) / f"restart-{task}"
        arguments += ["--seed", str(options.seed + int(task)), "--out", str(out)]
    nodes, environment = os.environ["SLURM_JOB_NUM_NODES"], dict(os.environ)
    if not environment.get("MASTER_ADDR") and nodes == "1":
        environment["MASTER_ADDR"] = "127.0.0.1"
    elif not environment.get("MASTER_ADDR"):
        # A node's name need not resolve, but the address that Slurm itself uses does.
        node = _slurm("scontrol", "show", "node", os.environ["SLURMD_NODENAME"])
        environment["MASTER_ADDR"] = re.findall(r"NodeAddr=(\S+)", node)[0]
    if not environment.get("MASTER_PORT"):
        with socket.create_server(("", 0)) as free:
            environment["MASTER_PORT"] = str(free.getsockname()[1])
    srun = ["srun", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--cpu-bind=none"]
    srun += [
        "--export=ALL",
        "--kill-on-bad-exit",
        *_SELF,
        "node",
        str(_launch_file(launch)),
        stage,
        *arguments,
    ]

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGTERM})
    step, deadline = subprocess.Popen(srun, env=environment), None
    while step.poll() is None and (deadline is None or time.monotonic() < deadline):
        if signal.sigtimedwait({signal.SIGUSR1}, 0) and deadline is None:
            log.info("Warned of the job's end: saving")
            deadline = time.monotonic() + _SECONDS_TO_SAVE
        if deadline:
            # Again and again, since ranks ignore it until they are training.
            step.send_signal(signal.SIGUSR1)
        time.sleep(0.5)
    if step.returncode == 0:
        return 0
    # A cancelled job, or one that Slurm requeues itself, is no longer running.
    state, preempted = _slurm("squeue", "-h", "-j", _job(), "-O", "State,PreemptTime").split()
    warned = deadline is not None or signal.SIGUSR1 in signal.sigpending()
    if state == "RUNNING" and (warned or preempted != "N/A"):
        if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= _MOST_REQUEUES:
            raise InputError(f"requeued {_MOST_REQUEUES} times; submit it again with a longer --time")
        log.info("Requeueing job %s", _job())
        _slurm("scontrol", "requeue", _job())
        # Exiting first would record a failure, and cancel the jobs that depend on this one.
        signal.sigtimedwait({signal.SIGTERM}, 30)
    return step.returncode or 1


def _run_node(launch: str, *command: str) -> int:
    """One node's task: Accelerate's launcher, with a rank for each GPU."""
    nodes, index = int(os.environ["SLURM_JOB_NUM_NODES"]), os.environ["SLURM_PROCID"]
    gpus = int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
    if not gpus and index == "0":
        log.warning("This job has no GPU; sbatch asks for them with --gpus-per-node")
    ranks = nodes * max(1, gpus)
    if yaml.safe_load(Path(launch).read_bytes()).get("distributed_type") in ("NO", False):
        if ranks > 1:
            raise InputError(f"{launch}: is for one process, but the job has {ranks} GPUs or nodes")
        # The one-process launcher kills its rank 5 s after SIGTERM, which is too soon to save.
        launch = str(_launch_file("multi-node"))
    flags = {
        "config_file": launch,
        "num_machines": nodes,
        "num_processes": ranks,
        "machine_rank": index,
        "main_process_ip": os.environ["MASTER_ADDR"],
        "main_process_port": os.environ["MASTER_PORT"],
    }
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--quiet"]
    launcher += [*(f"--{name}={value}" for name, value in flags.items()), "-m", "ctdist", *command]

    def tell_the_batch_step(*_: object) -> None:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        subprocess.run(["scancel", "--batch", "--signal=USR1", _job()])

    # The launcher and its ranks inherit the ignoring. USR1 would kill them otherwise.
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    process = subprocess.Popen(launcher)
    signal.signal(signal.SIGUSR1, tell_the_batch_step)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return process.wait()
