"""`ctdist fetch`: downloads what a recipe needs, for compute nodes that are offline."""

import logging

from ctdist.corpus.files import DATASET
from ctdist.errors import InputError
from ctdist.judge import storage
from ctdist.options import FetchOptions

log = logging.getLogger(__name__)


def main(options: FetchOptions) -> None:
    encoders = [] if options.model else [options.realfake.encoder]
    encoders += filter(None, [options.distill.encoder, options.rnng.encoder])
    for encoder in dict.fromkeys(encoders):
        # Loading downloads exactly the files that training reads, and proves them whole.
        storage.load_encoder(storage.encoder_source(encoder))
        log.info("%s now loads without a network", encoder)
    if options.model:
        storage.find_model(options.model)
    for source in options.corpus + options.sentences + options.label.text + options.label.validation:
        if source.startswith(DATASET):
            raise InputError(
                f"{source}: is streamed as it is read; run `ctdist shard {source} --out DIR` here, "
                "and give the job DIR"
            )
