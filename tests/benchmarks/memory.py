"""Measures the K80 mode's peak memory, on batches that hold only the longest allowed sentences.

    python tests/benchmarks/memory.py [--model NAME_OR_DIR] [--text P ...]

Each row is a fresh process, which takes two steps of the `k80` recipe through the real loop, so
that the second runs beside Adam's state. On a GPU the peak is torch's allocator's; on a processor
it is the whole process's resident memory, with Python and its libraries. Refinement scores one
full pass of the longest tests and not whole charts, since memory does not grow with their number.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctdist import hardware, realfake, refine
from ctdist.arguments import parse_options
from ctdist.corpus import readers
from ctdist.corpus.normalize import normalize
from ctdist.judge import storage
from ctdist.judge.scorer import Scorer
from ctdist.options import SAMPLE_TEXT, InputOptions, RunOptions

RECIPE = parse_options("run", RunOptions, ["--config", "k80", "--out", "unused"])


def longest_sentences(paths):
    """A batch of sentences cut to the limit."""
    sentences = [
        normalize(sentence.tokens).words
        for passage in readers.read(paths, InputOptions())
        for sentence in passage.sentences(prose=True)
    ]
    sentences.sort(key=len, reverse=True)
    return [words[: RECIPE.refine.max_words] for words in sentences[: RECIPE.refine.batch_size]]


def score_one_pass(score):
    def log_odds(self, tests, advance):
        tests, room, longest = list(tests), self.hardware.scoring_tokens, []
        for test in sorted(tests, key=len, reverse=True):
            if (room := room - len(self.vocabulary.encode(test))) < 0:
                break
            longest.append(test)
        return np.resize(score(self, longest), len(tests))

    return log_odds


def measure(stage, checkpointing, options, folder):
    text, out = folder / "text.txt", folder / "run"
    text.write_text("\n".join(map(" ".join, longest_sentences(options.text))), encoding="utf-8")
    shared = {"out": str(out), "steps": 2, "tokenized": True, "gradient_checkpointing": checkpointing}
    shared |= {"precision": RECIPE.precision, "kernels": RECIPE.kernels}
    if stage == "realfake":
        realfake.main(replace(RECIPE.realfake, corpus=[str(text)], encoder=options.model, **shared))
    else:
        Scorer.log_odds = score_one_pass(Scorer.log_odds)
        storage.load_judge = lambda _: storage.load_encoder(options.model)
        storage.find_model = str
        refine.main(replace(RECIPE.refine, sentences=[str(text)], model=options.model, **shared))
    return json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])["peak_memory_gib"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="FacebookAI/roberta-base")
    parser.add_argument("--text", nargs="+", default=[SAMPLE_TEXT])
    parser.add_argument("--row", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.row:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(options.row[0], options.row[1] == "on", options, Path(folder)))
        return
    print(f"{options.model}, {hardware.choose('fp32').device}\nstage     checkpointing  peak GiB")
    for stage in ("realfake", "refine"):
        for checkpointing in ("on", "off"):
            row = subprocess.check_output([sys.executable, *sys.argv, "--row", stage, checkpointing])
            print(f"{stage:10}{checkpointing:15}{float(row):8.2f}", flush=True)


if __name__ == "__main__":
    main()
