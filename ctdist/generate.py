"""`ctdist sample`: sentences that an RNNG makes up, as trees."""

import sys

from ctdist import hardware
from ctdist.generative.language import LanguageModel
from ctdist.options import SampleOptions


def main(options: SampleOptions) -> None:
    model = LanguageModel.load(
        options.model, hardware.choose(options.precision, options.device, options.kernels)
    )
    trees = model.sample(options.count, options.seed, options.max_words)
    sys.stdout.buffer.writelines(f"{tree}\n".encode() for tree in trees)
