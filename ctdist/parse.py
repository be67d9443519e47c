"""`ctdist parse`. Under a launcher, the first rank reads and prints, and all ranks score."""

import os
import sys
from collections.abc import Iterator
from functools import partial

from ctdist import cli, outputs
from ctdist.corpus import files, readers
from ctdist.corpus.passages import Sentence, checked
from ctdist.errors import InputError
from ctdist.options import ParseOptions
from ctdist.processes import lasting


def _print(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def main(options: ParseOptions) -> None:
    paths = options.paths or [files.STDIN]

    def sentences() -> Iterator[Sentence]:
        for passage in readers.read(paths, options):
            yield from map(checked, passage.sentences(options.prose))

    # Reading costs nothing beside scoring, so a fault in a file stops us before the first tree.
    rereadable = not any(
        files.is_stream(source) or source.startswith(files.DATASET) for source in files.expand(paths)
    )
    first = os.environ.get("RANK", "0") == "0"
    if rereadable and first:
        for _ in sentences():
            pass

    with lasting():
        from ctdist.models import load_parser
        from ctdist.training.ranks import join

        ranks = join()
        if ranks.launch.backend == "DeepSpeed":
            raise InputError("DeepSpeed's launcher prints among the trees; parse with launch/multi-gpu.yaml")
        machine = ranks.hardware(options)
        parser = load_parser(options.model, machine, options, ranks)
    typed = paths == [files.STDIN] and ranks.size == 1 and sys.stdin.isatty()
    with parser.progress(sentences() if rereadable else None, "parse") as bar:
        groups = parser.groups(ranks.stream(sentences()), bar.update, eager=typed)
        for text in outputs.blocks(options.output, (group.parsed(parser.boundary_bonus) for group in groups)):
            bar.clear()
            ranks.first(partial(_print, text))


if __name__ == "__main__":
    cli.run(["parse", *sys.argv[1:]])
