"""Training a judge, which real/fake training and refinement do alike but for their losses."""

from ctdist.corpus.order import Order
from ctdist.hardware import Hardware
from ctdist.judge import storage
from ctdist.judge.model import Judge
from ctdist.options import TrainingOptions
from ctdist.training import loop
from ctdist.training.ranks import Ranks
from ctdist.training.task import Loss, Task, Work


def train_judge(
    name: str,
    judge: Judge,
    order: Order,
    work: Work,
    idle: Loss,
    options: TrainingOptions,
    ranks: Ranks,
    hardware: Hardware,
) -> None:
    judge.train_on(hardware)
    if options.gradient_checkpointing:
        judge.enable_checkpointing()
    task = Task(
        name=name,
        model=judge,
        network=judge.classifier,
        files=storage.model_files(judge, options.decode_bonus),
        steps=options.steps or order.steps_per_epoch,
        sentences=order.size,
        work=work,
        idle=idle,
    )
    loop.train(task, options, ranks, hardware)
