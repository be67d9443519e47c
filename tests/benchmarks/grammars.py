"""The sides that parse with a grammar. Each reads it before the clock starts."""

import os
from pathlib import Path

import nltk
from harness import NoSentenceError, Work

import ctdist
from ctdist.corpus.brackets import stream_trees
from ctdist.grammar import notation
from ctdist.grammar.estimate import estimate
from ctdist.grammar.options import EstimateOptions

CHARTS = {"nltk chart": nltk.ChartParser, "left corner": nltk.parse.chart.LeftCornerChartParser}


def _cfg(options):
    if options.cfg:
        return options.cfg[0], [line.split() for line in Path(options.cfg[1]).read_text().splitlines()]
    path = Path(options.scratch, f"{os.getpid()}.cfg")
    path.write_text("NP -> NP PP | 'a' 'hat'\nPP -> 'in' NP")
    return path, [("a hat" + " in a hat" * times).split() for times in range(12)]


def nltk_chart(name, options, _):
    """It only fills the chart, since it cannot count parses without building each."""
    path, sentences = _cfg(options)
    grammar = nltk.CFG.fromstring(Path(path).read_text("latin-1"))
    parser = CHARTS[name](grammar, max_time=None)
    known = {word for rule in grammar.productions() for word in rule.rhs()}

    def call():
        for words in filter(known.issuperset, sentences):
            parser.chart_parse(words)
        return Work(len(sentences), "sentences")

    return call


def count(options, _):
    path, sentences = _cfg(options)
    grammar = ctdist.load_grammar(path)
    grammar.count(sentences[0])
    return lambda: Work(len(list(map(grammar.count, sentences))), "sentences")


def _pcfg(options, words):
    path = Path(options.scratch, f"{os.getpid()}.pcfg")
    notation.write(estimate([tree for tree, _ in stream_trees(options.treebank)], EstimateOptions()), path)
    low, _, high = words.partition("-")
    trees = [
        tree for tree, _ in stream_trees(options.gold) if int(low) <= len(tree.words) <= int(high or low)
    ]
    if not trees:
        raise NoSentenceError(f"the gold has no sentence of {words} tokens")
    grammar = ctdist.load_grammar(path)
    return path, grammar, [tree.words for tree in trees[: options.steps]]


def nltk_viterbi(options, words):
    path, grammar, sentences = _pcfg(options, words)
    parser = nltk.ViterbiParser(nltk.PCFG.fromstring(path.read_text()), max_time=None)
    return lambda: Work(len([list(parser.parse(grammar.words(own))) for own in sentences]), "sentences")


def best(options, words):
    _, grammar, sentences = _pcfg(options, words)
    next(grammar.parses(sentences[0]), None)
    return lambda: Work(len([next(grammar.parses(own), None) for own in sentences]), "sentences")
