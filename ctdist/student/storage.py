"""A student's folder: its head in model.safetensors, and its encoder as the variant `encoder` beside it."""

from pathlib import Path
from typing import Any

import transformers
from safetensors.torch import save

from ctdist.errors import InputError
from ctdist.judge import storage
from ctdist.judge.model import Encoder
from ctdist.student.model import Head

_VARIANT = "encoder"


def load_encoder(source: str, layers: int | None) -> Encoder:
    """The lower layers of a pretrained encoder, which hold most of what it knows of syntax."""
    judge = storage.load_encoder(source)
    config, depth = judge.classifier.config, judge.classifier.config.num_hidden_layers
    if config.is_encoder_decoder:
        raise InputError(f"{source}: has a decoder, and a student needs an encoder alone")
    if layers and layers > depth:
        raise InputError(f"--layers is {layers}, but {source} has {depth}")
    config.num_hidden_layers = layers or -(-2 * depth // 3)
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[: config.num_hidden_layers]
    # Given the weights, transformers leaves out the layers that the configuration no longer has.
    whole = judge.classifier.base_model
    network = type(whole).from_pretrained(
        None, config=config, state_dict=whole.state_dict(), use_kernels=False
    )
    return _encoder(network, judge.tokenizer)


def _encoder(network: Any, tokenizer: Any) -> Encoder:
    if getattr(network, "pooler", None):
        network.pooler = None
    return Encoder(network, tokenizer)


def model_files(encoder: Encoder) -> dict[str, bytes]:
    """All of an exported student but its head."""
    weights = {name: weight.contiguous() for name, weight in encoder.classifier.state_dict().items()}
    files = storage.model_files(encoder, storage.Settings("student"))
    return files | {f"model.{_VARIANT}.safetensors": save(weights, {"format": "pt"})}


def load_frozen(folder: Path) -> Encoder:
    network, tokenizer, missing = storage.load_network(transformers.AutoModel, folder, variant=_VARIANT)
    if lost := [key for key in missing if "pooler" not in key]:
        raise InputError(f"{folder}: the encoder's weights lack {lost[0]}")
    return _encoder(network, tokenizer)


def load_student(folder: Path) -> tuple[Encoder, Head]:
    encoder = load_frozen(folder)
    head = Head(encoder.classifier.config.hidden_size)
    storage.load_weights(head, folder, "student")
    return encoder, head.eval()
