"""Training a judge, which real/fake training and refinement do alike but for their losses."""

from typing import Any

from ctdist.corpus.order import Order
from ctdist.hardware import Hardware
from ctdist.judge import storage
from ctdist.judge.model import Judge
from ctdist.options import JudgeOptions
from ctdist.training import loop
from ctdist.training.ranks import Ranks
from ctdist.training.task import Loss, Task, Work


def train_judge(
    name: str,
    judge: Judge,
    order: Order,
    work: Work,
    idle: Loss,
    options: JudgeOptions,
    ranks: Ranks,
    hardware: Hardware,
    **extras: Any,
) -> None:
    """`extras` are the optional fields of the `Task`."""
    judge.train_on(hardware)
    if options.gradient_checkpointing:
        judge.enable_checkpointing()
    settings = storage.Settings("judge", options.decode_bonus, options.tests, options.punctuation_penalty)
    task = Task(
        name=name,
        model=judge,
        network=judge.classifier,
        files=storage.model_files(judge, settings),
        steps=order.steps,
        sentences=order.size,
        work=work,
        idle=idle,
        **extras,
    )
    loop.train(task, options, ranks, hardware)
