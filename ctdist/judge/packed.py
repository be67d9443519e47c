"""The forward pass of BERT and RoBERTa classifiers over unpadded tokens.

Training runs it on the Hugging Face model's own modules, and scoring on frozen copies of
their matrices. Only attention sees padding, and the last layer computes first tokens alone.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ctdist.judge.batch import Batch

Step = Callable[[Tensor], Tensor]
Linear = Callable[[list[nn.Linear], bool], Step]
"""Builds the step that applies some linear maps side by side, and then GELU if asked."""


def supports(config: Any) -> bool:
    return (
        config.model_type in {"bert", "roberta", "xlm-roberta", "camembert"}
        and config.hidden_act == "gelu"
        and not config.is_decoder
    )


def live_linear(modules: list[nn.Linear], gelu: bool) -> Step:
    def apply(rows: Tensor) -> Tensor:
        out = modules[0](rows) if len(modules) == 1 else torch.cat([module(rows) for module in modules], -1)
        return F.gelu(out) if gelu else out

    return apply


class Kernels(NamedTuple):
    linear: Linear = live_linear
    attend: Callable[[Tensor, Tensor, Tensor, Tensor | None, float], Tensor] = F.scaled_dot_product_attention


class _Layer:
    def __init__(self, layer: Any, kernels: Kernels, last: bool) -> None:
        attention, linear = layer.attention.self, kernels.linear
        self.source, self.heads, self.attend = layer, attention.num_attention_heads, kernels.attend
        self.first_query = linear([attention.query], False) if last else None
        self.project = linear([attention.query, attention.key, attention.value][last:], False)
        self.mix = linear([layer.attention.output.dense], False)
        self.widen = linear([layer.intermediate.dense], True)
        self.narrow = linear([layer.output.dense], False)

    def __call__(self, rows: Tensor, batch: Batch, projected: Tensor | None = None) -> Tensor:
        width = rows.shape[-1]
        projected = self.project(rows) if projected is None else projected
        parts = list(batch.pad(projected).split(width, -1))
        if self.first_query:
            rows = rows[batch.starts]
            parts.insert(0, self.first_query(rows)[:, None])
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        dropout = self.source.attention.self.dropout
        mask = batch.mask[:, None, None] if batch.ragged else None
        attended = self.attend(query, key, value, mask, dropout.p if dropout.training else 0.0)
        attended = attended.transpose(1, 2).flatten(2)
        attended = attended[:, 0] if self.first_query else batch.unpad(attended)
        rows = _add_and_norm(self.source.attention.output, self.mix(attended), rows)
        return _add_and_norm(self.source.output, self.narrow(self.widen(rows)), rows)


def _add_and_norm(block: Any, update: Tensor, rows: Tensor) -> Tensor:
    update = block.dropout(update)
    return block.LayerNorm(update + rows if update.requires_grad else update.add_(rows))


class PackedForward:
    """Class logits [sequences, 2], equal to the classifier's own."""

    def __init__(self, classifier: Any, kernels: Kernels) -> None:
        self.classifier = classifier
        layers = classifier.base_model.encoder.layer
        self.layers = [_Layer(layer, kernels, layer is layers[-1]) for layer in layers]

    def __call__(self, batch: Batch, checkpointing: bool = False) -> Tensor:
        layers = self.layers
        if self.classifier.training:
            rows = self._embed(batch.ids, batch.positions)
        else:
            # Until the first attention, a row depends on its token and position alone,
            # and a sentence's tests share most such pairs.
            longest = batch.mask.shape[1]
            pairs, shared = (batch.ids * longest + batch.positions).unique(return_inverse=True)
            distinct = self._embed(pairs // longest, pairs % longest)
            first, *layers = layers
            rows = first(distinct[shared], batch, first.project(distinct)[shared])
        for layer in layers:
            rows = (
                checkpoint(layer, rows, batch, use_reentrant=False) if checkpointing else layer(rows, batch)
            )
        return self._head(rows[:, None])

    def _embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        embeddings = self.classifier.base_model.embeddings
        positions = positions + first_position(self.classifier)
        return embeddings(
            input_ids=ids[None], token_type_ids=torch.zeros_like(ids)[None], position_ids=positions[None]
        )[0]

    def _head(self, firsts: Tensor) -> Tensor:
        model = self.classifier
        if model.config.model_type == "bert":
            return model.classifier(model.dropout(model.base_model.pooler(firsts)))
        return model.classifier(firsts)


def first_position(classifier: Any) -> int:
    """RoBERTa and its kin number positions from just after the padding id."""
    embeddings = getattr(classifier.base_model, "embeddings", None)
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    return 0 if padding is None else padding + 1
