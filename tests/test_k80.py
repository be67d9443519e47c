"""The K80 mode, and running out of memory. CI runs this file under torch 2.7.1 too."""

from functools import partial

import pytest
import torch
from jobs import Job, assert_same_run, saved_steps, stage_arguments

from ctdist import hardware
from ctdist.arguments import parse_options
from ctdist.errors import InputError
from ctdist.judge.model import Judge
from ctdist.options import RunOptions, settings

STAGES = ["realfake", "refine"]


def command(stage, model, text):
    return [stage, *stage_arguments(stage, model, text), "--steps", 3, "--learning-rate", 1e-3]


def test_the_recipe_computes_what_the_paper_does():
    k80, paper = (
        parse_options("run", RunOptions, ["--config", name, "--out", "x"]) for name in ("k80", "paper")
    )
    assert settings(k80, defining=True) == settings(paper, defining=True)
    assert k80.kernels == "basic"


@pytest.mark.parametrize("stage", STAGES)
def test_the_mode_runs_no_fused_kernel_and_gives_the_same_update(ctdist, tmp_path, model, text, stage):
    fused = {}
    for recipe in ("paper", "k80"):
        with torch.profiler.profile() as profile:
            ctdist(
                *command(stage, model, text),
                "--config",
                recipe,
                "--workers",
                0,
                "--batch-size",
                4,
                "--out",
                tmp_path / recipe,
            )
        names = {event.key for event in profile.key_averages()}
        fused[recipe] = {
            name for name in names if "flash" in name or "_fused_adam" in name or "mkldnn::" in name
        }
    assert fused["paper"] and not fused["k80"]
    assert_same_run(tmp_path / "k80", tmp_path / "paper")


@pytest.mark.slow
def test_compiled_layers_give_the_same_update(ctdist, tmp_path, model, text):
    for kernels in ("auto", "compiled"):
        ctdist(*command("realfake", model, text), "--kernels", kernels, "--out", tmp_path / kernels)
    assert (
        torch._dynamo.utils.counters["stats"]["unique_graphs"]
        and not torch._dynamo.utils.counters["graph_break"]
    )
    assert_same_run(tmp_path / "compiled", tmp_path / "auto")


def test_the_mode_runs_the_pipeline(ctdist, tmp_path, model, text):
    arguments = ["--corpus", text, "--realfake.encoder", model, "--evaluate.max-words", 8, "--rnng.steps", 1]
    assert "URNNG" in ctdist("run", "--config", "k80", *arguments, "--out", tmp_path)
    assert ctdist.log.count("with basic kernels") == ctdist.log.count("Computing on") == 11


@pytest.fixture
def card(monkeypatch):
    def plug_in(capability, kernels, available=True):
        monkeypatch.setattr(torch.version, "cuda", "11.8")
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", kernels.split)

    return plug_in


def test_a_k80_brings_the_mode_by_itself(card):
    card((3, 7), "sm_37 sm_50 sm_90")
    assert hardware.choose() == hardware.choose("fp32", torch.device("cuda"), "basic")
    with pytest.raises(InputError, match="use fp32"):
        hardware.choose("bf16")
    card((9, 0), "sm_75 sm_90a compute_120")
    assert (hardware.choose().dtype, hardware.choose().basic) == (torch.bfloat16, False)


@pytest.mark.parametrize("available", [True, False])
def test_a_torch_that_cannot_use_the_card_gets_the_install_command(card, available):
    card((3, 7), "sm_75 sm_100 compute_120", available)
    with pytest.raises(InputError, match=r"pip install torch==2\.7\.1"):
        hardware.choose()


def starve(tokens, rank):
    """The last rank's larger passes fail: late in the backward pass, if they have one."""
    forward = Judge.forward

    def fail(*_):
        torch.empty(2**60, dtype=torch.uint8)

    def limited(self, batch):
        if len(batch.ids) <= tokens or rank != int(torch.distributed.is_initialized()):
            return forward(self, batch)
        if not self.training:
            raise torch.OutOfMemoryError
        hook = self.classifier.base_model.embeddings.register_forward_hook(
            lambda _, __, rows: rows.register_hook(fail) and None
        )
        log_odds = forward(self, batch)
        hook.remove()
        return log_odds

    Judge.forward = limited


@pytest.mark.parametrize("stage", STAGES)
def test_out_of_memory_shrinks_the_pass_and_keeps_the_update(tmp_path, model, text, stage):
    Job(*command(stage, model, text), "--out", tmp_path / "roomy").finish()
    job = Job(
        *command(stage, model, text), "--out", tmp_path / "tight", prepare=partial(starve, 150)
    ).finish()
    assert "going on with --micro-batch-tokens" in job.log
    assert ("going on with scoring passes" in job.log) == (stage == "refine")
    assert_same_run(tmp_path / "tight", tmp_path / "roomy")


def test_out_of_memory_before_the_exchange_is_survived(tmp_path, model, text):
    arguments = [*command("realfake", model, text), "--micro-batch-tokens", 300]
    Job(*arguments, "--out", tmp_path / "roomy").finish()
    job = Job(*arguments, "--out", tmp_path / "tight", ranks=2, prepare=partial(starve, 200)).finish()
    assert "going on with --micro-batch-tokens" in job.log
    assert_same_run(tmp_path / "tight", tmp_path / "roomy")


def test_out_of_memory_in_an_exchange_names_a_setting_that_may_change(tmp_path, model, text):
    arguments = [*command("realfake", model, text), "--checkpoint-every", 1]
    Job(*arguments, "--out", tmp_path / "roomy").finish()
    start = partial(Job, *arguments, "--out", tmp_path / "run", ranks=2, prepare=partial(starve, 200))
    job = start()
    assert all(job.statuses())
    assert "resume with --micro-batch-tokens" in job.log and "Traceback" not in job.log
    assert not saved_steps(tmp_path / "run")
    start("--micro-batch-tokens", 200).finish()
    assert_same_run(tmp_path / "run", tmp_path / "roomy")


def test_an_example_that_never_fits_ends_the_job(tmp_path, model, text):
    job = Job(*command("realfake", model, text), "--out", tmp_path / "run", prepare=partial(starve, 1))
    assert job.statuses() == [2]
    assert "out of memory on one example" in job.log
