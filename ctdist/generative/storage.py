"""An RNNG's folder: its shape in rnng.json, its weights, and any encoder as a student keeps one."""

import json
from dataclasses import asdict
from pathlib import Path

import torch

from ctdist.errors import InputError, reason
from ctdist.generative.model import Rnng, Shape
from ctdist.judge import storage
from ctdist.judge.model import Encoder
from ctdist.student import storage as students

KIND = "rnng"

_SHAPE = "rnng.json"


def model_files(shape: Shape, encoder: Encoder | None) -> dict[str, bytes]:
    """All of an exported RNNG but its weights."""
    own = {_SHAPE: json.dumps(asdict(shape)).encode(), storage.SETTINGS: storage.Settings(KIND).to_bytes()}
    return (students.model_files(encoder) if encoder else {}) | own


def find_rnng(name: str | Path) -> Path:
    folder = storage.find_model(name)
    if (settings := storage.load_settings(folder)).kind != KIND:
        raise InputError(f"{folder}: is {settings.title}, and this needs a model that `ctdist rnng` trained")
    return folder


def load_rnng(folder: Path, dropout: float = 0.0) -> tuple[Rnng, Encoder | None]:
    try:
        shape = Shape(**json.loads((folder / _SHAPE).read_bytes()))
        if not all(isinstance(word, str) and word.split() == [word] for word in shape.vocabulary):
            raise ValueError("a word is empty or holds white space")
        # With no memory of its own, lest a damaged width ask for all there is.
        with torch.device("meta"):
            model = Rnng(shape, dropout)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{folder / _SHAPE}: damaged: {reason(error)}") from None
    storage.load_weights(model, folder, "RNNG")
    return model.eval(), students.load_frozen(folder) if shape.encoder else None
