"""The sides that run no judge: sharding, CKY, and the commands that must answer at once."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import psutil
import torch
from harness import Work

from ctdist.charts.cky import best_trees
from ctdist.corpus import readers
from ctdist.evaluation.protocol import read_gold
from ctdist.options import InputOptions
from ctdist.trees import Tree

CTDIST = [sys.executable, "-m", "ctdist"]
CHARTS = 256

_DATASETS_MAP = """
import sys, datasets, nltk
from ctdist.processes import cores
datasets.disable_progress_bars()
splitter, tokenizer = nltk.PunktSentenceTokenizer(), nltk.NLTKWordTokenizer()
def words(batch):
    return {"words": [tokenizer.tokenize(s) for text in batch["text"] for s in splitter.tokenize(text)]}
text = datasets.Dataset.from_text(sys.argv[1], cache_dir=sys.argv[2] + "-cache")
text.map(words, batched=True, remove_columns="text", num_proc=cores()).save_to_disk(sys.argv[2])
"""


def run_command(command, count, unit):
    """The peak is the largest sum of the resident memory of the command's processes."""
    # A pipe that nobody reads would fill, and stop the command.
    with tempfile.TemporaryFile() as log:
        process, peak = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log), 1
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(True)]))
                process.wait(0.05)
        # psutil's wait reaps the process, and keeps its status to itself.
        if process.wait():
            log.seek(0)
            raise SystemExit(log.read().decode())
    return Work(count, unit, peak=peak)


def _raw_text(options, size):
    """The text's sentences as typed, repeated up to `size`, five to a line."""
    path = Path(options.scratch) / f"{size}.txt"
    if not path.exists():
        texts = cycle(
            (sentence.text or " ".join(sentence.tokens)).strip()
            for passage in readers.read(options.raw or options.text, InputOptions())
            for sentence in passage.sentences(prose=True)
        )
        with path.open("w", encoding="utf-8") as file:
            file.writelines(" ".join(islice(texts, 5)) + "\n" for _ in range(size // 5))
    return path


def sharding(ours, options, size):
    size = int(float(size.removesuffix("M")) * 1e6)
    text = _raw_text(options, size)

    def call():
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            start = [*CTDIST, "shard", text, "--out"] if ours else [sys.executable, "-c", _DATASETS_MAP, text]
            return run_command([*start, Path(folder) / "out"], size, "sentences")

    return call


def evaluating(options, size):
    gold = list(islice(cycle(sentence.tree for sentence in read_gold(options.gold)), int(size)))
    right = (
        Tree.from_spans(tree.words, [(i, len(tree.words)) for i in range(len(tree.words) - 1)])
        for tree in gold
    )
    paths = [Path(options.scratch) / name for name in ("gold.mrg", "pred.mrg")]
    for path, trees in zip(paths, (gold, right), strict=True):
        path.write_text("".join(f"{tree}\n" for tree in trees), encoding="utf-8")
    return lambda: run_command(
        [*CTDIST, "evaluate", "--gold", paths[0], "--pred", paths[1]], len(gold), "trees"
    )


def helping(options, _):
    return lambda: run_command([*CTDIST, "--help"], 1, "calls")


def _decoding(words, decode):
    """Times `decode` on random charts, having checked that it finds our trees."""
    charts = torch.rand(CHARTS, int(words) + 1, int(words) + 1, generator=torch.Generator().manual_seed(0))
    call, spans = decode(charts)
    found = [{span for span in tree if span[1] - span[0] > 1} for tree in spans(call())]
    assert found == list(map(set, best_trees(charts.double().numpy())))
    return lambda: Work(len(call()), "charts")


def our_cky(options, words):
    def decode(charts):
        arrays = charts.double().numpy()
        return lambda: best_trees(arrays), list

    return _decoding(words, decode)


def supar_cky(options, words):
    from supar.structs import ConstituencyCRF

    def decode(charts):
        def spans(trees):
            return [[tuple(span[:2]) for span in tree] for tree in trees]

        return lambda: ConstituencyCRF(charts.clone().requires_grad_()).argmax, spans

    return _decoding(words, decode)


def torch_struct_cky(options, words):
    from torch_struct import CKY_CRF, MaxSemiring

    def decode(charts):
        def spans(marks):
            return [[(i, j + 1) for i, j, _ in tree.nonzero().tolist()] for tree in marks]

        potentials = charts[:, :-1, 1:, None].contiguous()
        return lambda: CKY_CRF(MaxSemiring).marginals(potentials), spans

    return _decoding(words, decode)
