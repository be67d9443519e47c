"""Every command's settings. The command line, the recipes and a run's config.yaml all come from these."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from ctdist.errors import InputError

Precision = Literal["auto", "fp32", "bf16", "int8"]
Kernels = Literal["auto", "basic", "compiled"]
Format = Literal["auto", "text", "gigaword", "doc", "treebank", "jsonl", "parquet"]
Output = Literal["brackets", "evalb", "jsonl", "svg", "latex"]
Baseline = Literal["right", "left", "balanced", "oracle"]

SAMPLE_TEXT = str(Path(__file__).parent / "sample" / "text")
SAMPLE_TREES = str(Path(__file__).parent / "sample" / "trees.mrg")


def option(
    default: Any, text: str, *, least: float | None = None, most: float | None = None, free: bool = False
) -> Any:
    """A documented setting. One that is `free` does not define a run, and may change on resuming it."""
    metadata = {"help": text, "least": least, "most": most, "free": free}
    if isinstance(default, list):
        return field(default_factory=list, metadata=metadata)
    return field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for name, spec in self.__dataclass_fields__.items():
            value, least = getattr(self, name), spec.metadata.get("least")
            if get_origin(spec.type) is Literal and value not in get_args(spec.type):
                raise InputError(f"{flag(name)} must be one of {', '.join(get_args(spec.type))}, not {value}")
            if None not in (value, least) and not least <= value < float("inf"):
                raise InputError(f"{flag(name)} must be at least {least}, not {value}")
            if None not in (value, most := spec.metadata.get("most")) and value > most:
                raise InputError(f"{flag(name)} must be at most {most}, not {value}")


@dataclass(kw_only=True)
class InputOptions(Options):
    format: Format = option("auto", "the inputs' format; auto goes by content")
    tokenized: bool = option(False, "text has a sentence a line, and spaces between its tokens")
    encoding: str = option("utf-8", "the encoding of text files")
    column: str | None = option(
        None, "the field to read from records (default: text, sentence, words or tokens)"
    )


@dataclass(kw_only=True)
class SelectionOptions(Options):
    min_words: int = option(1, "drop shorter sentences", least=1)
    max_words: int = option(5_000, "drop longer sentences", least=1)
    limit: int | None = option(None, "keep only the first so many sentences", least=1)


@dataclass(kw_only=True)
class CorpusOptions(SelectionOptions, InputOptions):
    workers: int | None = option(None, "processes that prepare text (default: by cores)", least=0, free=True)


@dataclass(kw_only=True)
class ShardOptions(CorpusOptions):
    """Split and tokenise text into Arrow shards."""

    paths: list[str] = option([], "files, folders, or hf:NAME[:CONFIG[:SPLIT]]", free=True)
    out: str = option("", "the folder to write", free=True)


@dataclass(kw_only=True)
class ComputeOptions(Options):
    precision: Precision = option("auto", "auto is the fastest that is native; int8 is for scoring alone")
    device: str | None = option(
        None, "any torch device, as in cpu, cuda:1 or mps (default: a CUDA GPU, or the processor)", free=True
    )
    kernels: Kernels = option(
        "auto",
        "auto goes by device; basic keeps to a Tesla K80's; compiled trains through torch.compile",
        free=True,
    )


@dataclass(kw_only=True)
class RuleOptions(Options):
    tests: str | None = option(
        None, "names or templates, as in 'coordination,it,A they C' (default: the judge's own, or all eight)"
    )
    punctuation_penalty: float | None = option(
        None,
        "chart words alone, and lower spans that straddle punctuation by this (default: the judge's own)",
        least=0,
    )


@dataclass(kw_only=True)
class JobOptions(ComputeOptions):
    config: str | None = option(None, "a recipe's name or file", free=True)
    seed: int = option(0, "decides the order of data and every random choice", least=0)
    micro_batch_tokens: int | None = option(
        None, "tokens in one backward pass; fewer need less memory (default: by device)", least=1, free=True
    )


@dataclass(kw_only=True)
class TrainingOptions(JobOptions, SelectionOptions):
    out: str = option("", "the run's folder", free=True)
    steps: int | None = option(None, "updates (default: one pass over the sentences)", least=1)
    batch_size: int = option(32, "sentences in an update, over all ranks", least=1)
    learning_rate: float = option(3e-5, "Adam's rate after the warm-up", least=0)
    warmup: float = option(0.1, "the share of steps over which the rate rises", least=0)
    decay: float = option(0.0, "the share of steps over which the rate falls at the end", least=0)
    checkpoint_every: int = option(1_000, "steps between checkpoints", least=1, free=True)
    checkpoint_minutes: float = option(15.0, "the longest time between checkpoints", least=0, free=True)
    keep_checkpoints: int = option(3, "how many of the newest checkpoints to keep", least=1, free=True)


@dataclass(kw_only=True)
class JudgeOptions(RuleOptions, TrainingOptions, CorpusOptions):
    decode_bonus: float = option(0.0, "the boundary bonus that the exported model parses with", least=0)
    gradient_checkpointing: bool = option(False, "recompute activations to save memory", free=True)


@dataclass(kw_only=True)
class RealFakeOptions(JudgeOptions):
    """Train a judge to tell real sentences from corrupted ones."""

    corpus: list[str] = option([], "text, folders or shards (default: the bundled sample)", free=True)
    encoder: str = option("FacebookAI/roberta-base", "a Hugging Face encoder's name or folder", free=True)
    out: str = option("runs/realfake", "the run's folder", free=True)
    min_words: int = option(8, "drop shorter sentences", least=2)
    max_words: int = option(40, "drop longer sentences", least=2)
    corruptions: str | None = option(None, "those to use, as in shuffle,swap,bigram (default: all seven)")
    judgments: list[str] = option([], "labelled sentences, as CoLA's, to train on in place of the corpus")
    acceptability: list[str] = option([], "judgments or minimal pairs to score along the way", free=True)
    acceptability_every: int = option(1_000, "steps between those scores", least=1, free=True)


@dataclass(kw_only=True)
class RefineOptions(JudgeOptions):
    """Refine a judge on its own trees."""

    model: str | None = option(
        None, "the judge to start from (default: runs/realfake, trained if absent)", free=True
    )
    sentences: list[str] = option([], "text, treebanks or shards (default: the bundled sample)", free=True)
    out: str = option("runs/refine", "the run's folder", free=True)
    min_words: int = option(3, "drop shorter sentences", least=3)
    max_words: int = option(40, "drop longer sentences", least=3)
    tests_per_sentence: int = option(16, "tests that take gradient in each sentence", least=1)
    boundary_bonus: float = option(0.12, "the boundary bonus for the trees that are learnt from", least=0)
    fade: bool = option(False, "lower the boundary bonus evenly, to 0 after the last step")
    blend: float = option(0.0, "the starting judge's share in the exported weights", least=0, most=1)
    exact: bool = option(False, "score every test, and not only those that may change the tree")
    gradient_checkpointing: bool = option(True, "recompute activations to save memory", free=True)
    checkpoint_every: int = option(10, "steps between checkpoints", least=1, free=True)
    health_every: int = option(20, "steps between checks for drift; 0 makes none", least=0, free=True)


@dataclass(kw_only=True)
class DistillOptions(TrainingOptions):
    """Train a student, which parses a sentence in one pass, on any parser's trees."""

    trees: list[str] = option([], "files or folders of bracketed trees", free=True)
    encoding: str = option("utf-8", "the encoding of the files")
    encoder: str | None = option(
        None, "an encoder's name or folder, or a judge (default: the run's judge, or roberta-base)", free=True
    )
    layers: int | None = option(
        None, "how many of the encoder's layers to use (default: two thirds)", least=1
    )
    steps: int | None = option(None, "updates (default: three passes over the trees, or 500)", least=1)
    batch_size: int = option(16, "sentences in an update, over all ranks", least=1)
    learning_rate: float = option(1e-3, "Adam's rate after the warm-up", least=0)
    warmup: float = option(0.05, "the share of steps over which the rate rises", least=0)
    decay: float = option(0.95, "the share of steps over which the rate falls at the end", least=0)
    min_words: int = option(3, "drop shorter sentences", least=3)
    max_words: int = option(100, "drop longer sentences", least=3)


@dataclass(kw_only=True)
class RnngOptions(TrainingOptions, CorpusOptions):
    """Train an RNNG on any parser's trees, and then on the ELBO as URNNG."""

    trees: list[str] = option([], "files or folders of bracketed trees", free=True)
    sentences: list[str] = option([], "text or shards for the ELBO (default: the trees' words)", free=True)
    validation: list[str] = option([], "text to choose weights by (default: 3%% held out)", free=True)
    stage: Literal["both", "supervised", "elbo"] = option("both", "what to train; without --trees, the ELBO")
    model: str | None = option(None, "an RNNG to start from", free=True)
    encoder: str | None = option(
        None, "a student, a judge or an encoder for q to read with, in place of its BiLSTM", free=True
    )
    vocabulary: int = option(10_000, "the most words to know", least=1)
    width: int | None = option(None, "the generator's width (default: by the data)", least=1, most=8_192)
    q_width: int | None = option(None, "the BiLSTM's width (default: by the data)", least=1, most=8_192)
    dropout: float | None = option(None, "the dropout rate (default: by the data)", least=0, most=0.95)
    epochs: int | None = option(None, "the most passes over the trees (default: by the data)", least=1)
    elbo_epochs: int | None = option(None, "the most passes for the ELBO (default: by the data)", least=1)
    steps: int | None = option(None, "the most updates in each stage, in place of its epochs", least=1)
    samples: int = option(8, "trees drawn for each sentence", least=2, most=1_000)
    optimizer: Literal["adam", "sgd"] = option("adam", "the generator's; q always takes Adam")
    learning_rate: float = option(6e-3, "the generator's rate after the warm-up", least=1e-9)
    q_learning_rate: float | None = option(
        None, "q's rate on trees (default: 5e-3, or 1e-3 over an encoder)", least=0
    )
    elbo_learning_rate: float | None = option(
        None, "the generator's rate on the ELBO (default: a tenth, or from scratch the same)", least=1e-9
    )
    elbo_q_learning_rate: float = option(1e-4, "q's rate on the ELBO", least=0)
    warmup: float = option(0.02, "the share of steps over which the rate rises", least=0)
    decay: float = option(0.7, "the share of steps over which the rate falls at the end", least=0)
    max_words: int = option(100, "drop longer sentences", least=1, most=500)
    validate_every: int | None = option(
        None, "steps between checks of perplexity (default: an epoch, or 2,500 if that is fewer)", least=1
    )


@dataclass(kw_only=True)
class GeneratorOptions(ComputeOptions):
    model: str = option("", "an RNNG's folder, or its run's")


@dataclass(kw_only=True)
class ScorerOptions(ComputeOptions):
    model: str = option("", "a judge or an RNNG: its folder, its run's, or its name on the Hub")
    json: bool = option(False, "print JSON")
    samples: int = option(100, "trees that an RNNG draws for each sentence", least=1, most=10_000)


@dataclass(kw_only=True)
class AcceptabilityOptions(ScorerOptions):
    """Score a judge or an RNNG on acceptability judgments or minimal pairs."""

    paths: list[str] = option([], "files as CoLA's or as BLiMP's, or folders of them")
    encoding: str = option("utf-8", "the encoding of the files")


@dataclass(kw_only=True)
class ScoreOptions(ScorerOptions, InputOptions):
    """Print a judge's belief that each sentence is grammatical, or an RNNG's perplexity."""

    paths: list[str] = option(
        [], "text with a sentence a line, treebanks or shards (default: standard input)"
    )
    prose: bool = option(False, "split lines of running prose into sentences")
    each: bool = option(False, "for an RNNG, print each sentence's log probability, words and unknown words")
    seed: int = option(0, "decides the trees that are drawn", least=0)


@dataclass(kw_only=True)
class SampleOptions(GeneratorOptions):
    """Print sentences that an RNNG makes up, as trees."""

    count: int = option(10, "how many sentences", least=0)
    max_words: int = option(200, "end a sentence that reaches so many words", least=1, most=5_000)
    seed: int = option(0, "decides the sentences", least=0)


@dataclass(kw_only=True)
class RerankOptions(GeneratorOptions):
    """Print the tree that an RNNG finds likeliest among each sentence's candidates."""

    paths: list[str] = option([], "files of k best trees for the same sentences (default: standard input)")
    best: int | None = option(
        None, "a file's trees for a sentence (default: until the words change or the first repeats)", least=1
    )
    encoding: str = option("utf-8", "the encoding of the files")


@dataclass(kw_only=True)
class ChartOptions(ComputeOptions):
    boundary_bonus: float | None = option(None, "the boundary bonus (default: the model's own)", least=0)
    tests: str | None = option(None, "names or templates, between commas (default: the model's own)")
    punctuation_penalty: float | None = option(
        None, "the punctuation penalty (default: the model's own)", least=0
    )
    chart_words: int | None = option(
        None, "the longest sentence to chart whole (default: 60 for a judge, otherwise 200)", least=2
    )


@dataclass(kw_only=True)
class ExplainOptions(ChartOptions):
    """Draw a sentence's tree with its scores, and list the tests behind any span."""

    paths: list[str] = option([], "the sentence")
    model: str = option("", "a judge, or a run that has one")
    span: list[str] = option([], "words of the sentence whose tests to list; repeat it for more spans")
    html: str | None = option(None, "write a page with the tree, the chart and every test to this file")
    svg: str | None = option(None, "write the tree to this file")
    gold: list[str] = option([], "a treebank that holds the sentence, to mark the brackets by")
    number: int = option(1, "with no sentence, which of the gold's to explain", least=1)
    tokenized: bool = option(False, "the sentence has spaces between its tokens")
    encoding: str = option("utf-8", "the encoding of the gold")


@dataclass(kw_only=True)
class ReportOptions(ComputeOptions):
    """Write a run's scores, analyses, curves and examples as report.html and report.json."""

    paths: list[str] = option([], "the run's folder")
    gold: list[str] = option([], "trees to score against (default: the run's own)")
    encoding: str = option("utf-8", "the encoding of the gold")
    judges: bool = option(False, "score the judges too, which is slow, if the run has not")
    spans: int = option(40, "spans of each label to try each test on; 0 leaves that table out", least=0)


@dataclass(kw_only=True)
class ParseOptions(ChartOptions, InputOptions):
    """Print a bracketed tree for each sentence."""

    paths: list[str] = option(
        [], "text with a sentence a line, treebanks or shards (default: standard input)"
    )
    model: str = option("", "a judge, a student or an RNNG: its folder, its run's, or its name on the Hub")
    output: Output = option("brackets", "the trees' form")
    best: int = option(1, "print so many of each sentence's best trees, in order", least=1, most=200)
    prose: bool = option(False, "split lines of running prose into sentences")
    exact: bool = option(False, "score every test, and not only those that may change the tree")


@dataclass(kw_only=True)
class EnsembleOptions(Options):
    """Print the tree that several parsers' spans vote for, for each sentence."""

    paths: list[str] = option([], "files of trees for the same sentences, in the same order")
    encoding: str = option("utf-8", "the encoding of the files")


@dataclass(kw_only=True)
class EvaluateOptions(Options):
    """Score trees, or a baseline, against a treebank."""

    gold: list[str] = option([], "treebank files or folders")
    pred: str | None = option(None, "the predicted trees; - is standard input")
    baseline: Baseline | None = option(None, "score this baseline instead")
    max_words: int | None = option(None, "score only sentences of at most so many words", least=1)
    details: bool = option(
        False, "add recall by label, crossing brackets, and labelled scores if there are labels"
    )
    json: bool = option(False, "print JSON instead of a table")
    encoding: str = option("utf-8", "the encoding of the files")


@dataclass(kw_only=True)
class TeachingOptions(Options):
    judge_sentences: int = option(400, "sentences that each judge parses for its student", least=1)
    min_words: int = option(8, "the shortest of those", least=3)
    max_words: int = option(24, "the longest of those", least=3)
    student_sentences: int = option(5_000, "sentences that the students parse for the last student", least=1)


@dataclass(kw_only=True)
class LabellingOptions(Options):
    teacher: Literal["student", "judge"] = option("student", "whose trees the RNNG learns from")
    text: list[str] = option([], "the text that it parses for the RNNG (default: --sentences)", free=True)
    validation: list[str] = option([], "text to choose the RNNG by (default: 3%% held out)", free=True)
    limit: int = option(100_000, "the most sentences of that text", least=1)


@dataclass(kw_only=True)
class ScoringOptions(Options):
    judges: bool = option(True, "score the judges too, which is slow, and not the students alone", free=True)
    max_words: int | None = option(None, "score only sentences of at most so many words", least=1)
    chart_words: int = option(60, "a judge parses longer sentences in pieces", least=2)
    spans: int = option(ReportOptions.spans, "the report's --spans", least=0, free=True)


@dataclass(kw_only=True)
class RunOptions(JobOptions, InputOptions, RuleOptions):
    """Train and score a parser by a recipe, skipping finished stages."""

    config: str | None = option("quickstart", "a recipe's name or file", free=True)
    corpus: list[str] = option([], "text for real/fake training (default: the bundled sample)", free=True)
    sentences: list[str] = option(
        [], "text to refine and distil on (default: the start of the corpus)", free=True
    )
    gold: list[str] = option(
        [], "trees to score against (default: the bundled, model-labelled ones)", free=True
    )
    out: str = option("", "the run's folder", free=True)
    model: str | None = option(None, "a judge to refine, instead of training one", free=True)
    restarts: int = option(1, "refine the judge so many times, with rising seeds, and vote", least=1)
    until: Literal["realfake", "refine", "distill", "rnng"] = option("refine", "the last stage", free=True)
    realfake: RealFakeOptions = field(default_factory=RealFakeOptions)
    refine: RefineOptions = field(default_factory=RefineOptions)
    teach: TeachingOptions = field(default_factory=TeachingOptions)
    distill: DistillOptions = field(default_factory=DistillOptions)
    label: LabellingOptions = field(default_factory=LabellingOptions)
    rnng: RnngOptions = field(default_factory=RnngOptions)
    evaluate: ScoringOptions = field(default_factory=ScoringOptions)


@dataclass(kw_only=True)
class FetchOptions(RunOptions):
    """Download what `run` needs with these options, for machines that are offline."""


@dataclass(kw_only=True)
class ExportOptions(Options):
    """Write a checkpoint as a plain model folder."""

    paths: list[str] = option([], "a checkpoint, or a run for its newest")
    out: str = option("", "the folder to write")


def settings(options: Options, *, defining: bool = False) -> dict[str, Any]:
    """The options as plain data: all of them, or those that define a run."""
    values = {
        name: getattr(options, name)
        for name, spec in options.__dataclass_fields__.items()
        if not (defining and spec.metadata.get("free"))
    }
    return {
        name: settings(value, defining=defining) if isinstance(value, Options) else value
        for name, value in values.items()
    }


def shared(options: Options, *kinds: type[Options]) -> dict[str, Any]:
    """The options' values for the settings of these kinds, to hand on to a stage."""
    return {name: getattr(options, name) for kind in kinds for name in kind.__dataclass_fields__}
