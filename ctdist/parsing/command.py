"""`ctdist parse`."""

import sys
from collections.abc import Iterator

from ctdist.corpus import files, readers
from ctdist.corpus.passages import Sentence, checked
from ctdist.options import ParseOptions


def main(options: ParseOptions) -> None:
    paths = options.paths or [files.STDIN]

    def sentences() -> Iterator[Sentence]:
        for passage in readers.read(paths, options):
            yield from map(checked, passage.sentences(options.prose))

    # Reading costs nothing beside scoring, so a fault in a file stops us before the first tree.
    rereadable = not any(
        files.is_stream(source) or source.startswith(files.DATASET) for source in files.expand(paths)
    )
    if rereadable:
        for _ in sentences():
            pass

    from ctdist.parsing.parser import Parser

    parser = Parser.load(options.model, options.precision)
    parser.chart_words = options.chart_words
    bonus = parser.boundary_bonus if options.boundary_bonus is None else options.boundary_bonus
    typed = paths == [files.STDIN] and sys.stdin.isatty()
    with parser.progress(sentences() if rereadable else None, "parse") as bar:
        for group in parser.chart(sentences(), bar.update, eager=typed):
            bar.clear()
            sys.stdout.buffer.write("".join(f"{tree}\n" for tree in group.trees(bonus)).encode())
            sys.stdout.buffer.flush()
