"""`ctdist explain`: why each span won or lost, in the terminal or as a page."""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path

from ctdist import hardware, pages
from ctdist.corpus.normalize import spell
from ctdist.corpus.passages import Sentence, checked
from ctdist.corpus.tokens import tokenize
from ctdist.drawing import svg
from ctdist.drawing.text import outline
from ctdist.errors import InputError
from ctdist.evaluation.analysis import mark
from ctdist.evaluation.protocol import Gold, read_gold
from ctdist.folders import write_text
from ctdist.judge.storage import find_judge
from ctdist.models import load_parser
from ctdist.options import ChartOptions, ExplainOptions, ParseOptions, shared
from ctdist.parsing.explanation import Explanation, explain
from ctdist.parsing.judging import JudgeParser
from ctdist.trees import Span

log = logging.getLogger(__name__)

Marks = dict[Span, str | None]


def _letters(text: str) -> str:
    """What stays the same however a sentence is tokenised and quoted."""
    return "".join(filter(str.isalnum, "".join(map(spell, text.split()))))


def _sentence(options: ExplainOptions) -> tuple[Sentence, Gold | None]:
    text = " ".join(options.paths)
    if text.encode(errors="replace").decode() != text:
        raise InputError("the sentence is not valid text in this terminal's encoding")
    if not options.gold:
        if not text or options.number > 1:
            raise InputError("--number needs --gold" if text else "explain needs a sentence, or --gold")
        tokens, typed = (text.split(), "") if options.tokenized else (tokenize(text), text)
        return checked(Sentence(tokens, typed, "the sentence")), None
    every = read_gold(options.gold, options.encoding)
    if text:
        wanted = _letters(text)
        found = [gold for gold in every if _letters(gold.tree.text) == wanted]
    else:
        found = every[options.number - 1 :]
    if not found:
        fault = "has no tree for this sentence" if text else f"has only {len(every):,} trees"
        raise InputError(f"{', '.join(options.gold)}: {fault}")
    return checked(Sentence(list(found[0].tree.words), "", found[0].where)), found[0]


def _find(explanation: Explanation, text: str) -> list[Span]:
    """The spans with these very characters, or else the narrowest that differ in case and marks alone."""
    for key in (lambda text: "".join(text.split()), _letters):
        if found := [span for span, reasons in explanation.spans.items() if key(reasons.text) == key(text)]:
            narrowest = min(end - start for start, end in found)
            return [(start, end) for start, end in found if end - start == narrowest]
    if _letters(text) not in _letters(explanation.tree.text):
        raise InputError(f"--span {text!r}: these words are not in the sentence")
    raise InputError(f"--span {text!r}: tests are for runs of two words or more, short of the whole sentence")


def _lines(explanation: Explanation, marks: Marks, asked: list[Span]) -> Iterator[str]:
    tree = explanation.tree
    for node, line in outline(tree):
        score, verdict = (
            (None, None) if node is None else (tree.scores[node], marks.get(tree.nodes[node][1:]))
        )
        column = f"{svg.SIGNS.get(verdict or '', ' ')} {verdict or '':12}" * bool(marks)
        yield f"{'' if score is None else f'{score:.2f}':6}{column}{line}"
    for span in asked:
        reasons = explanation.spans[span]
        notes = ["in the tree" if reasons.chosen else "not in the tree", marks.get(span)]
        notes += [
            f"{name} {value:g}"
            for name in ("bonus", "penalty")
            if (value := round(getattr(reasons, name), 3))
        ]
        yield f"\n{reasons.score:.2f}  [{reasons.text}]: {', '.join(filter(None, notes))}"
        width = max(len(test.name) for test in reasons.tests)
        yield from (f"{test.judgment:.2f}  {test.name:{width}}  {test.sentence}" for test in reasons.tests)


def main(options: ExplainOptions) -> None:
    (sentence, gold), folder = _sentence(options), find_judge(options.model)
    log.info("Explaining with the judge in %s", folder)
    machine = hardware.choose(options.precision, options.device, options.kernels)
    parser = load_parser(folder, machine, ParseOptions(**shared(options, ChartOptions)))
    assert isinstance(parser, JudgeParser)
    explanation = explain(parser, sentence)
    asked = [span for text in options.span for span in _find(explanation, text)]
    nodes = [node[1:] for node in explanation.tree.nodes]
    marks: Marks = {span: mark(gold, *span) for span in (*explanation.spans, *nodes)} if gold else {}
    picture = svg.picture(explanation.tree, [marks.get(span) for span in nodes])
    if options.svg:
        write_text(Path(options.svg), f"{picture}\n")
    if options.html:
        shown = {"picture": picture, "gold": gold and svg.picture(gold.tree), "marks": marks, "asked": asked}
        write_text(Path(options.html), pages.render("explain", explanation=explanation, **shown))
    sys.stdout.buffer.write("".join(f"{line}\n" for line in _lines(explanation, marks, asked)).encode())
    if not asked and not options.html:
        log.info('--span "some words" lists the tests of a span, and --html FILE those of all')
