"""The sides that run a judge: scoring, parsing, and the two kinds of training step."""

import os
import tempfile
import time
from collections import Counter
from functools import cache, partial
from itertools import count, groupby
from pathlib import Path
from random import Random

import numpy as np
import torch
import transformers
from harness import Work, corpus, machine, sentences
from tokenizers import ByteLevelBPETokenizer

from ctdist import realfake, refine
from ctdist.charts.cky import best_trees
from ctdist.corpus.order import Order
from ctdist.corpus.sharding import shard
from ctdist.corpus.shards import Shards
from ctdist.judge.scorer import Scorer
from ctdist.judge.storage import load_encoder
from ctdist.options import RealFakeOptions, RefineOptions
from ctdist.parsing import constituency
from ctdist.parsing.chart import Chart
from ctdist.parsing.judging import JudgeParser
from ctdist.parsing.span_loss import SampledSpan, sample_tests, sampled_spans
from ctdist.training.accumulation import Accumulator
from ctdist.training.loop import backend_for
from ctdist.training.ranks import join
from ctdist.training.task import Task

RATE = 1e-7
"""So small that repeated steps meet the same judge."""


def random_model(options, folder):
    """roberta-base's shape, with a vocabulary learnt from the text."""
    trainer = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    lines = map(" ".join, corpus(*options.text))
    trainer.train_from_iterator(lines, 50_265, special_tokens=specials, show_progress=False)
    trainer.save_model(folder)
    transformers.RobertaTokenizer.from_pretrained(folder).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.RobertaConfig(vocab_size=50_265, max_position_embeddings=514, type_vocab_size=1)
    transformers.RobertaForSequenceClassification(config).save_pretrained(folder)
    return folder


_judge = cache(load_encoder)


def _operations(options, tokens, ours=True, passes=1, int8=False):
    """Two for each token and each weight in the layers. ctdist's last layer has only keys and values."""
    config, hardware = _judge(options.model).classifier.config, machine(options.precision)
    square = config.hidden_size**2
    layer = 4 * square + 2 * config.hidden_size * config.intermediate_size
    weights = config.num_hidden_layers * layer - ours * (layer - 2 * square)
    return Counter({"int8" if int8 and hardware.int8 else hardware.dtype: 2 * passes * tokens * weights})


class _CountingScorer(Scorer):
    tokens = 0

    def _groups(self, sizes):
        self.tokens += sum(sizes)
        return super()._groups(sizes)

    def operations(self, options):
        """Those since the last call."""
        tokens, self.tokens = self.tokens, 0
        return _operations(options, tokens, int8=True)


@cache
def _scorer(model, precision):
    scorer = _CountingScorer(_judge(model), machine(precision))
    JudgeParser(scorer=scorer).parse(["This compiles the loops and the kernels."])
    return scorer


@cache
def _plain(model, precision):
    hardware = machine(precision)
    return load_encoder(model).classifier.to(hardware.device, hardware.dtype).eval()


def _equal_batches(options, tests):
    """The tuned baseline's batches, as (indices, ids): equal lengths, and so no padding or mask."""
    sequences = _judge(options.model).tokenizer(list(map(" ".join, tests)))["input_ids"]
    budget = 1_024 if machine("auto").device.type == "cpu" else 32_768
    order, batches = sorted(range(len(tests)), key=lambda i: len(sequences[i])), []
    for length, group in groupby(order, key=lambda i: len(sequences[i])):
        same = list(group)
        for rows in np.array_split(same, max(1, round(len(same) * length / budget))):
            batches.append((rows, torch.tensor([sequences[i] for i in rows])))
    return batches


@torch.inference_mode()
def _plain_scores(classifier, batches):
    logits = torch.cat([classifier(input_ids=ids.to(classifier.device)).logits for _, ids in batches]).float()
    return (logits[:, 1] - logits[:, 0]).cpu().numpy()


def _sampled_batches(options, words):
    """Tests, and whole baseline batches of them drawn at random, since a long chart takes minutes."""
    chosen = sentences(options, words, 10_000, 20 * options.tokens)
    tests = [test for one in chosen for test in constituency.build(one, constituency.plan(one))]
    batches = _equal_batches(options, tests)
    Random(0).shuffle(batches)
    ends = np.cumsum([ids.numel() for _, ids in batches])
    kept = min(len(batches), int(np.searchsorted(ends, options.tokens)) + 1)
    return tests, batches[:kept], int(ends[kept - 1])


def default_caches():
    """ctdist shrinks oneDNN's caches, which a baseline must not inherit."""
    os.environ.update(ONEDNN_PRIMITIVE_CACHE_CAPACITY="1024", LRU_CACHE_CAPACITY="1024")


def plain_scoring(options, words):
    default_caches()
    _, batches, tokens = _sampled_batches(options, words)
    classifier = _plain(options.model, options.precision)
    _plain_scores(classifier, batches[:2])

    def call():
        _plain_scores(classifier, batches)
        return Work(tokens, "tokens", _operations(options, tokens, ours=False))

    return call


def our_scoring(options, words):
    tests, batches, tokens = _sampled_batches(options, words)
    scorer = _scorer(options.model, options.precision)

    def call():
        scorer.tokens = 0
        scorer.log_odds(tests[i] for rows, _ in batches for i in rows)
        return Work(tokens, "tokens", scorer.operations(options))

    return call


def parsing(exact, options, words):
    chosen = sentences(options, words, 10_000, options.chart_tokens)
    parser = JudgeParser(scorer=_scorer(options.model, options.precision), exact=exact)

    def call():
        parser.scorer.tokens = 0
        return Work(len(parser.parse(chosen)), "sentences", parser.scorer.operations(options))

    return call


def _order(options, chosen, settings):
    folder = Path(tempfile.mkdtemp(dir=options.scratch))
    (folder / "text").write_text("\n".join(map(" ".join, chosen)), encoding="utf-8")
    shard([str(folder / "text")], folder / "shards", settings)
    return Order(Shards(folder / "shards"), settings)


@cache
def _trainer(model, precision, kernels, checkpointing):
    """The loop's own step, without its logs and checkpoints."""
    judge, hardware = _judge(model), machine(precision, kernels)
    judge.train_on(hardware)
    if checkpointing:
        judge.enable_checkpointing()
    replayable = realfake.replayable(judge, RealFakeOptions(gradient_checkpointing=checkpointing))
    task = Task("", judge, judge.classifier, {}, 0, None, None, None, replayable=replayable)
    backend = backend_for(task, join(), hardware)
    accumulate = Accumulator(backend, hardware.training_tokens)

    def step(loss):
        accumulate(loss, 0)
        backend.update(RATE)

    step(realfake.Examples([judge.vocabulary.encode(["warm", "up"])], [True], 1.0))
    return backend, step


def _refinement_batch(options, words):
    chosen = sentences(options, words, RefineOptions.batch_size, options.chart_tokens)
    settings = RefineOptions(tokenized=True, batch_size=len(chosen), max_words=max(map(len, chosen)))
    return _order(options, chosen, settings), settings


def our_refinement(options, words):
    order, settings = _refinement_batch(options, words)
    backend, step = _trainer(
        options.model, options.precision, options.kernels, settings.gradient_checkpointing
    )
    scorer = _scorer(options.model, options.precision)

    def call():
        scorer.tokens = 0
        scorer.load(backend.weights())
        step(loss := refine.step_loss(0, scorer, order, settings, join()))
        operations = scorer.operations(options) + _operations(options, loss.tokens, passes=3)
        return Work(order.size(0), "sentences", operations)

    return call


def plain_refinement(options, words):
    default_caches()
    order, settings = _refinement_batch(options, words)
    judge, hardware = _judge(options.model), machine(options.precision)
    frozen, classifier = (
        _plain(options.model, options.precision),
        judge.classifier.to(hardware.device).train(),
    )
    optimizer = torch.optim.Adam(classifier.parameters(), RATE, fused=True)
    charts = [Chart.blank(one) for one, _ in order.batch(0)]
    tests = [test for chart in charts for test in constituency.build(chart.words, chart.tests)]
    batches = _equal_batches(options, tests)
    _plain_scores(frozen, batches[:2])
    _plain_span_loss(judge, hardware, [SampledSpan([judge.vocabulary.encode(["warm"])], 1, 0, 1)]).backward()
    optimizer.step()
    optimizer.zero_grad()

    def call():
        frozen.load_state_dict(classifier.state_dict())
        log_odds = _plain_scores(frozen, batches)[np.argsort(np.concatenate([rows for rows, _ in batches]))]
        spans = []
        for chart, (_, rng) in zip(charts, order.batch(0), strict=True):
            chart.log_odds[:], log_odds = np.split(log_odds, [len(chart.tests)])
            (tree,) = best_trees([chart.scores(settings.boundary_bonus)])
            sampled = sample_tests(chart, settings.tests_per_sentence, rng)
            spans += sampled_spans(chart, tree, sampled, judge.vocabulary)
        tokens = sum(span.tokens for span in spans)
        spans.sort(key=lambda span: span.tokens)
        for start in range(0, len(spans), 64):
            _plain_span_loss(judge, hardware, spans[start : start + 64]).div(len(spans)).backward()
        optimizer.step()
        optimizer.zero_grad()
        scored = sum(ids.numel() for _, ids in batches)
        return Work(len(charts), "sentences", _operations(options, scored + 3 * tokens, ours=False))

    return call


def _plain_span_loss(judge, hardware, spans):
    inputs = judge.tokenizer.pad({"input_ids": [ids for span in spans for ids in span.sequences]})
    with hardware.autocast():
        logits = judge.classifier(**inputs.convert_to_tensors("pt").to(hardware.device)).logits.float()
    parts = (logits[:, 1] - logits[:, 0]).split([len(span.sequences) for span in spans])
    return -sum(
        ((span.others + (span.sign * part).sigmoid().sum()) / span.tests).log()
        for span, part in zip(spans, parts, strict=True)
    )


def _steps(options, words, most=2_000):
    chosen = sentences(options, words, most)
    # Few sentences have one exact length, and a step needs a full batch.
    chosen = (chosen * 32)[: max(32, len(chosen) // 32 * 32)]
    order = _order(options, chosen, RealFakeOptions(tokenized=True, min_words=2, max_words=5_000))
    return realfake.Steps(order, _judge(options.model).vocabulary, slice(None))


def our_realfake(options, words):
    steps, numbers = _steps(options, words), count(0, options.steps)
    _, step = _trainer(
        options.model, options.precision, options.kernels, RealFakeOptions.gradient_checkpointing
    )
    step(steps[0])

    def call():
        first, tokens = next(numbers), 0
        for number in range(first, first + options.steps):
            step(loss := steps[number])
            tokens += loss.tokens
        return Work(32 * options.steps, "sentences", _operations(options, tokens, passes=3))

    return call


class _Clock(transformers.TrainerCallback):
    def __init__(self, hardware):
        self.hardware, self.times = hardware, []

    def on_step_end(self, *_, **__):
        self.hardware.synchronize()
        self.times.append(time.perf_counter())


def trainer_realfake(options, words):
    """The same examples, tokenised beforehand. Each call's first step is a warm-up."""
    default_caches()
    steps, numbers = _steps(options, words), count(0, options.steps)
    judge, hardware = _judge(options.model), machine(options.precision)
    arguments = partial(
        transformers.TrainingArguments,
        options.scratch,
        per_device_train_batch_size=64,
        learning_rate=RATE,
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        bf16=hardware.dtype == torch.bfloat16,
        use_cpu=hardware.device.type == "cpu",
        max_grad_norm=0,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )

    def call():
        first = next(numbers)
        batches = [steps[number] for number in [first, *range(first, first + options.steps)]]
        examples = [
            {"input_ids": ids, "label": int(real)}
            for batch in batches
            for ids, real in zip(batch.sequences, batch.real, strict=True)
        ]
        clock, collator = _Clock(hardware), transformers.DataCollatorWithPadding(judge.tokenizer)
        # A model that one Trainer has prepared can lose its autocast under the next.
        classifier, dtypes = load_encoder(options.model).classifier, set()
        first_linear = next(part for part in classifier.modules() if isinstance(part, torch.nn.Linear))
        first_linear.register_forward_hook(lambda _, __, out: dtypes.add(out.dtype))
        trainer = transformers.Trainer(classifier, arguments(), collator, examples, callbacks=[clock])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        assert dtypes == {hardware.dtype}
        operations = _operations(options, sum(batch.tokens for batch in batches[1:]), ours=False, passes=3)
        return Work(32 * options.steps, "sentences", operations, clock.times[-1] - clock.times[0])

    return call


def batching(options, words):
    """A loader's worker, with the bigram model's estimation, from shards to the arrays of a pass."""
    options.text = options.raw or options.text
    steps = _steps(options, words, 20_000)
    epoch = range(steps.order.steps_per_epoch)
    starts = count(0, len(epoch))

    def call():
        first, examples = next(starts), 0
        for number in epoch:
            batch = steps[first + number]
            realfake.Batch.of(batch.sequences, torch.device("cpu"))
            examples += len(batch.sequences)
        return Work(examples, "examples")

    return call
