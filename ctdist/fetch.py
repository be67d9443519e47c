"""`ctdist fetch`: downloads what a recipe needs, for compute nodes that are offline."""

import logging

from ctdist.corpus.files import DATASET
from ctdist.errors import InputError
from ctdist.judge import storage
from ctdist.options import FetchOptions

log = logging.getLogger(__name__)


def main(options: FetchOptions) -> None:
    if options.model is None:
        # Loading downloads exactly the files that training reads, and proves them whole.
        storage.load_encoder(storage.encoder_source(options.realfake.encoder))
        log.info("%s now loads without a network", options.realfake.encoder)
    for source in options.corpus + options.sentences:
        if source.startswith(DATASET):
            raise InputError(
                f"{source}: is streamed as it is read; run `ctdist shard {source} --out DIR` here, "
                "and give the job DIR"
            )
