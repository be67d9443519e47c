"""The commands under `ctdist grammar`, a function each."""

import json
import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ctdist.corpus import files, readers
from ctdist.corpus.brackets import stream_trees
from ctdist.corpus.passages import checked
from ctdist.errors import InputError
from ctdist.grammar import em, notation, transitions
from ctdist.grammar import options as settings
from ctdist.grammar.estimate import estimate as relative_frequencies
from ctdist.grammar.model import MAX_WORDS, Grammar
from ctdist.options import flag
from ctdist.processes import lasting
from ctdist.trees import PHRASE, WORD, Node, Tree, category, read_trees

log = logging.getLogger(__name__)

NO_PARSE = "NOPARSE"


def _print(line: object) -> None:
    sys.stdout.buffer.write(f"{line}\n".encode())


@lasting()
def _load(options: settings.CountOptions) -> Grammar:
    return Grammar(notation.read(options.grammar, options.encoding))


def _sentences(
    grammar: Grammar, options: settings.CountOptions, refuse_long: bool = True
) -> Iterator[tuple[str, list[str]]]:
    """Each sentence's place and tokens. Words that the grammar lacks are named."""
    if options.format == "auto" and "(" in grammar.form.lexicon and not grammar.rules.estimated:
        # Nested arithmetic looks like a treebank.
        options = replace(options, format="text")
    for passage in readers.read(options.paths or [files.STDIN], options):
        for sentence in passage.sentences(prose=False):
            if len(tokens := grammar.tokens(sentence)) > MAX_WORDS:
                fault = f"{sentence.where}: {len(tokens):,} tokens, over a grammar's limit of {MAX_WORDS}"
                if refuse_long:
                    raise InputError(fault)
                log.warning("%s", fault)
            elif unknown := grammar.unknown(checked(sentence._replace(tokens=tokens)).tokens):
                log.warning("%s: not in the grammar: %s", sentence.where, " ".join(unknown))
            yield sentence.where, tokens
            sys.stdout.buffer.flush()


def recognise(options: settings.RecogniseOptions) -> None:
    for _, tokens in _sentences(grammar := _load(options), options):
        _print("yes" if grammar.recognises(tokens) else "no")


def count(options: settings.CountOptions) -> None:
    for _, tokens in _sentences(grammar := _load(options), options):
        _print(grammar.count(tokens))


def parse(options: settings.ParseOptions) -> None:
    grammar = _load(options)

    def show(where: str, tree: Tree, log_weight: float | None) -> None:
        known = log_weight if grammar.rules.probabilistic else None
        record = {"source": where, "tree": tree, "parsed": log_weight is not None, "log_probability": known}
        _print(json.dumps(record, ensure_ascii=False, default=str) if options.json else tree)

    for where, tokens in _sentences(grammar, options, refuse_long=False):
        parses, tree = grammar.parses(tokens) if len(tokens) <= MAX_WORDS else (), None
        for log_weight, tree in islice(parses, None if options.all else options.best):
            show(where, tree, log_weight)
        if tree is None:
            log.warning("%s: no parse", where)
            show(where, Tree(tuple(tokens), (WORD,) * len(tokens), (Node(NO_PARSE, 0, len(tokens)),)), None)


def score(options: settings.ScoreOptions) -> None:
    (grammar := _load(options)).require_probabilities()
    for _, tokens in _sentences(grammar, options):
        _print(grammar.log_probability(tokens))


def marginals(options: settings.MarginalsOptions) -> None:
    for where, tokens in _sentences(grammar := _load(options), options):
        found = grammar.marginals(tokens)
        ordered = sorted(found, key=lambda node: (node.start, -node.end, -found[node]))
        spans = [
            {**node._asdict(), "marginal": found[node]} for node in ordered if found[node] >= options.least
        ]
        record = {"source": where, "words": tokens, "parsed": bool(found), "spans": spans}
        _print(json.dumps(record, ensure_ascii=False))


def _target(out: str) -> Path:
    """Checked before the work, and not after it."""
    if Path(out).exists():
        raise InputError(f"{out}: exists already; remove it, or choose another --out")
    return Path(out)


def _write(rules: notation.Rules, target: Path) -> None:
    notation.write(rules, target)
    log.info("Wrote %s rules to %s", f"{len(rules.weights):,}", target)


def estimate(options: settings.EstimateOptions) -> None:
    target = _target(options.out)
    with lasting():
        found = [tree for tree, _ in stream_trees(options.paths or [files.STDIN], options.encoding)]
    trees = [tree for tree in found if 0 < len(tree.words) <= MAX_WORDS and NO_PARSE not in _labels(tree)]
    if not trees:
        raise InputError(f"there is no parsed tree of 1 to {MAX_WORDS} tokens")
    if len(trees) < len(found):
        log.warning(
            "Leaving out %d trees: empty, unparsed or over %d tokens", len(found) - len(trees), MAX_WORDS
        )
    labels = set().union(*map(_labels, trees))
    unlabelled = bool(labels) and labels <= {PHRASE, "NT", ""}
    others = (
        ("parent", "lexicalise", "siblings") if unlabelled else ("categories", "tags", "iterations", "seed")
    )
    for name in others:
        if getattr(options, name) != getattr(settings.EstimateOptions, name):
            raise InputError(f"{flag(name)} needs {'labelled' if unlabelled else 'unlabelled'} trees")
    method = "Learning categories by EM" if unlabelled else f"Counting rules with {len(labels)} labels"
    log.info("%s, from %s trees", method, f"{len(trees):,}")
    _write((em.learn_categories if unlabelled else relative_frequencies)(trees, options), target)


def _labels(tree: Tree) -> set[str]:
    return {category(node.label) for node in tree.nodes}


def reestimate(options: settings.ReestimateOptions) -> None:
    target, grammar = _target(options.out), _load(options)
    if grammar.rules.events:
        raise InputError(f"{options.grammar}: EM does not take a lexicalised grammar")
    sentences = _sentences(grammar, options, refuse_long=False)
    examples = [(grammar.words(tokens), ()) for _, tokens in sentences if len(tokens) <= MAX_WORDS]
    _write(em.reestimate(grammar.rules, examples, options.iterations, options.keep)[0], target)


def _lines(options: settings.TreesOptions) -> Iterator[tuple[str, files.Lines]]:
    for source in files.expand(options.paths or [files.STDIN]):
        yield files.display(source), files.read_lines(source, options.encoding)


def actions(options: settings.ActionsOptions) -> None:
    for name, lines in _lines(options):
        for _, tree in read_trees(lines, name, bare=""):
            tree = transitions.untagged(tree) if options.untagged or "" in tree.tags else tree
            if not options.trace:
                columns = transitions.to_actions(tree), tree.words, tree.tags
                _print("\t".join(map(" ".join, columns)).rstrip())
                continue
            rows = [("", "Stack", "Buffer", "Action")]
            rows += [(str(step), *row) for step, row in enumerate(transitions.trace(tree))]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            _print("".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows))


def trees(options: settings.TreesOptions) -> None:
    for name, lines in _lines(options):
        for number, line in lines:
            try:
                if len(columns := line.split("\t")) not in (2, 3):
                    raise InputError(
                        "a line has actions, words and perhaps tags, with tabs between the three"
                    )
                _print(transitions.from_actions(*map(str.split, columns)))
            except InputError as error:
                raise InputError(f"{name}:{number}: {error}") from None
