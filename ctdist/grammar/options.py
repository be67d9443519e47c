"""The settings of `ctdist grammar`'s commands."""

from dataclasses import dataclass

from ctdist.options import InputOptions, Options, option


@dataclass(kw_only=True)
class CountOptions(InputOptions):
    """Print each sentence's exact number of parses."""

    grammar: str = option("", "a file of rules, in nltk's format")
    paths: list[str] = option([], "sentences, one a line (default: standard input)")


@dataclass(kw_only=True)
class RecogniseOptions(CountOptions):
    """Print yes or no for each sentence."""


@dataclass(kw_only=True)
class ParseOptions(CountOptions):
    """Print each sentence's best parse, its k best, or all."""

    best: int = option(1, "print up to so many parses of a sentence, the likeliest first", least=1)
    all: bool = option(False, "print every parse, as it is found")
    json: bool = option(False, "print JSON Lines, with each tree's source and log probability")


@dataclass(kw_only=True)
class ScoreOptions(CountOptions):
    """Print each sentence's log probability."""


@dataclass(kw_only=True)
class MarginalsOptions(CountOptions):
    """Print the marginal of each labelled span, as JSON Lines."""

    least: float = option(0.001, "leave out spans that are less likely", least=0)


@dataclass(kw_only=True)
class TreesOptions(Options):
    """Turn actions back into trees."""

    paths: list[str] = option([], "files or folders (default: standard input)")
    encoding: str = option("utf-8", "the encoding of text files")


@dataclass(kw_only=True)
class ActionsOptions(TreesOptions):
    """Turn trees into NT, SHIFT and REDUCE actions."""

    trace: bool = option(False, "print a table of the stack and the buffer at each step")
    untagged: bool = option(False, "a bracket around one word is a phrase, not its part of speech")


@dataclass(kw_only=True)
class EstimateOptions(TreesOptions):
    """Estimate a PCFG from trees, labelled or not."""

    out: str = option("", "the file to write")
    rare: int = option(1, "words seen at most so often become classes of unknown words", least=0)
    parent: bool = option(False, "mark each phrase with its parent's label")
    lexicalise: bool = option(False, "condition on head words, with back-off")
    siblings: int | None = option(
        None,
        "build phrases a child at a time, recalling so many (default: whole rules; lexicalised, 1)",
        least=0,
    )
    categories: int = option(16, "for unlabelled trees: the kinds of phrase to learn", least=1, most=64)
    tags: int = option(24, "for unlabelled trees: the parts of speech to learn", least=1, most=128)
    iterations: int = option(40, "for unlabelled trees: steps of EM", least=1)
    seed: int = option(0, "for unlabelled trees: decides where EM starts", least=0)


@dataclass(kw_only=True)
class ReestimateOptions(CountOptions):
    """Fit a grammar's probabilities to plain text, by inside-outside EM."""

    out: str = option("", "the file to write")
    iterations: int = option(5, "steps of EM", least=1)
    keep: float = option(
        0.001, "the share of probability that stays as it began, so that no rule is lost", least=0, most=1
    )


COMMANDS: dict[str, type[Options]] = {
    "recognise": RecogniseOptions,
    "count": CountOptions,
    "parse": ParseOptions,
    "score": ScoreOptions,
    "marginals": MarginalsOptions,
    "estimate": EstimateOptions,
    "reestimate": ReestimateOptions,
    "actions": ActionsOptions,
    "trees": TreesOptions,
}
