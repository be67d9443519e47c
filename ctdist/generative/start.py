"""The RNNG that a stage starts from: a saved one, or a new one that is shaped to the data."""

from collections import Counter
from pathlib import Path

import torch

from ctdist.errors import InputError
from ctdist.generative.model import Rnng, Shape
from ctdist.generative.storage import load_rnng
from ctdist.generative.text import Suited
from ctdist.generative.words import Reader, commonest
from ctdist.hardware import Hardware
from ctdist.judge.model import Encoder
from ctdist.judge.storage import encoder_source, find_model, load_settings
from ctdist.options import RnngOptions, flag
from ctdist.student import storage as students
from ctdist.student.model import Head

Start = tuple[Rnng, Encoder | None, Reader]


def saved(folder: Path, options: RnngOptions, dropout: float, hardware: Hardware) -> Start:
    model, encoder = load_rnng(folder, dropout)
    for name in ["width"] if encoder else ["width", "q_width"]:
        if (given := getattr(options, name)) not in (None, held := getattr(model.shape, name)):
            raise InputError(f"{flag(name)} is {given}, but {folder} has {held}")
    return model, encoder, Reader(model.shape.vocabulary, encoder, hardware)


def new(
    options: RnngOptions, counts: Counter[str], sample: list[list[str]], dropout: float, hardware: Hardware
) -> Start:
    """`sample` holds some normalised sentences, for the scale of an encoder's states."""
    encoder, head = _encoder(encoder_source(options.encoder)) if options.encoder else (None, None)
    suited, vocabulary = Suited(counts.total()), commonest(counts, options.vocabulary)
    q_width = encoder.classifier.config.hidden_size if encoder else options.q_width or suited.q_width
    torch.manual_seed(options.seed % 2**64)
    model = Rnng(Shape(vocabulary, options.width or suited.width, q_width, bool(encoder)), dropout)
    reader = Reader(vocabulary, encoder, hardware)
    # Starting as a unigram model saves the first few hundred steps.
    known = torch.tensor([counts[word] for word in vocabulary])
    known[0] += 1 + counts.total() - known.sum()
    model.p.words.bias.data = (known / known.sum()).log()
    if head:
        model.q = head
    elif isinstance(model.q, Head):
        model.q.standardize([example.reading for example in reader(sample) if example.reading])
    return model, encoder, reader


def _encoder(source: str) -> tuple[Encoder, Head | None]:
    """A student brings its head, so that q starts as that student."""
    source = str(find_model(source)) if "/" in source else source
    kind = load_settings(Path(source)).kind
    if kind == "rnng":
        raise InputError(f"{source}: is an RNNG, which --model continues")
    return (
        students.load_student(Path(source))
        if kind == "student"
        else (students.load_encoder(source, None), None)
    )
