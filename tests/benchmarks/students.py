"""The sides that parse with a student, whose speed does not depend on what it has learnt."""

import subprocess
from itertools import cycle, islice
from pathlib import Path

import torch
from commands import CTDIST, run_command
from harness import Work, corpus, machine, sentences
from judges import default_caches

import ctdist
from ctdist.charts.cky import best_trees
from ctdist.options import SAMPLE_TREES
from ctdist.student.storage import load_student


def _student(options):
    out = Path(options.scratch) / "student"
    if not out.exists():
        command = [
            "distill",
            "--encoder",
            options.model,
            "--trees",
            SAMPLE_TREES,
            "--steps",
            "1",
            "--out",
            out,
        ]
        subprocess.run([*CTDIST, *command], check=True, capture_output=True)
    return out / "model"


def _chosen(options, words):
    return sentences(options, words, options.tokens // 40)


def ours(options, words):
    chosen, parser = _chosen(options, words), ctdist.load(_student(options), options.precision)
    parser.parse(chosen[:2])
    return lambda: Work(len(parser.parse(chosen)), "sentences")


def plain(options, words):
    """The same layers and head through transformers, sorted by length, and then only the best tree."""
    default_caches()
    chosen, hardware = _chosen(options, words), machine(options.precision)
    encoder, head = load_student(_student(options))
    network, head = encoder.classifier.to(hardware.device, hardware.dtype).eval(), head.to(hardware.device)
    size = 32 if hardware.device.type == "cpu" else 512

    def chart(rows):
        before, first, last, after = head.edges((rows - head.centre) / head.spread).chunk(4, 1)
        pairs = (before[:-1] + first[1:])[:, None] + (last[:-1] + after[1:])
        return head.score(pairs.relu_())[..., 0].double().cpu().numpy()

    @torch.inference_mode()
    def call():
        ordered, trees = sorted(chosen, key=lambda one: len(" ".join(one))), []
        for start in range(0, len(ordered), size):
            batch = ordered[start : start + size]
            inputs = encoder.tokenizer(list(map(" ".join, batch)), padding=True, return_tensors="pt")
            states = network(**inputs.to(hardware.device)).last_hidden_state.float()
            # Pooling tokens into words is left out, to the baseline's gain.
            trees += best_trees(chart(rows[: len(one) + 2]) for rows, one in zip(states, batch, strict=True))
        return Work(len(trees), "sentences")

    call()
    return call


def command(options, size):
    text, model = Path(options.scratch) / "lines.txt", _student(options)
    lines = cycle(f"{' '.join(words)}\n" for words in corpus(*options.text) if words)
    with text.open("w", encoding="utf-8") as file:
        file.writelines(islice(lines, int(size)))
    arguments = ["parse", "--model", model, "--precision", options.precision, "--format", "text", text]
    return lambda: run_command([*CTDIST, *arguments], int(size), "sentences")
