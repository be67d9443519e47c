"""The forward pass of BERT and RoBERTa classifiers over unpadded tokens.

Training runs it on the Hugging Face model's own modules, and scoring on frozen copies of
their matrices. Only attention sees padding, and the last layer computes first tokens alone.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ctdist.judge.attention import Attend, fused
from ctdist.judge.batch import Batch
from ctdist.judge.dropout import dropout

Step = Callable[[Tensor], Tensor]
Block = Callable[[Tensor, Tensor], Tensor]
"""Takes inputs and rows, and gives the normalised sum of the rows and an update. It may overwrite them."""


def supports(config: Any) -> bool:
    return (
        config.model_type in {"bert", "roberta", "xlm-roberta", "camembert"}
        and config.hidden_act == "gelu"
        and not config.is_decoder
    )


def side_by_side(modules: list[nn.Linear]) -> tuple[Tensor, Tensor]:
    """The weight and bias of the one map that does the work of these."""
    if len(modules) == 1:
        return modules[0].weight, modules[0].bias
    return torch.cat([module.weight for module in modules]), torch.cat([module.bias for module in modules])


def live_linear(modules: list[nn.Linear], gelu: bool = False) -> Step:
    def apply(rows: Tensor) -> Tensor:
        out = modules[0](rows) if len(modules) == 1 else torch.cat([module(rows) for module in modules], -1)
        return F.gelu(out) if gelu else out

    return apply


def _rate(module: nn.Dropout) -> float:
    return module.p if module.training else 0.0


def block_of(linear: Callable[[list[nn.Linear], bool], Step], widen: nn.Linear | None, output: Any) -> Block:
    first, second = linear([widen], True) if widen else None, linear([output.dense], False)

    def apply(inputs: Tensor, rows: Tensor) -> Tensor:
        update = dropout(second(first(inputs) if first else inputs), _rate(output.dropout))
        return output.LayerNorm(update + rows if update.requires_grad else update.add_(rows))

    return apply


class Kernels(NamedTuple):
    linear: Callable[[list[nn.Linear]], Step] = live_linear
    """Builds the step that applies some linear maps side by side."""
    block: Callable[[nn.Linear | None, Any], Block] = partial(block_of, live_linear)
    """Builds the block of an output module, with a linear map and GELU before it if one is given."""
    attend: Attend = fused
    compiled: bool = False


class _Layer:
    def __init__(self, layer: Any, kernels: Kernels, last: bool) -> None:
        attention = layer.attention.self
        self.source, self.heads, self.attend = layer, attention.num_attention_heads, kernels.attend
        self.first_query = kernels.linear([attention.query]) if last else None
        self.project = kernels.linear([attention.query, attention.key, attention.value][last:])
        self.mix = kernels.block(None, layer.attention.output)
        self.feed_forward = kernels.block(layer.intermediate.dense, layer.output)
        # Layers share their code, so all but the last are compiled as one.
        self._run = torch.compile(_Layer._apply, dynamic=True) if kernels.compiled else _Layer._apply

    def __call__(self, rows: Tensor, batch: Batch, projected: Tensor | None = None) -> Tensor:
        return self._run(self, rows, batch, projected)

    def _apply(self, rows: Tensor, batch: Batch, projected: Tensor | None) -> Tensor:
        projected = self.project(rows) if projected is None else projected
        firsts = None
        if self.first_query:
            rows = rows.index_select(0, batch.edges[:-1])
            firsts = self.first_query(rows)
        attended = self.attend(
            projected, firsts, batch, self.heads, _rate(self.source.attention.self.dropout)
        )
        rows = self.mix(attended, rows)
        return self.feed_forward(rows, rows)


class PackedForward:
    """What the network itself gives: class logits [sequences, 2], or with no head, every token's state."""

    def __init__(self, classifier: Any, kernels: Kernels) -> None:
        self.classifier, self.bare = classifier, classifier is classifier.base_model
        layers = classifier.base_model.encoder.layer
        self.layers = [_Layer(layer, kernels, layer is layers[-1] and not self.bare) for layer in layers]

    def __call__(self, batch: Batch, checkpointing: bool = False) -> Tensor:
        layers = self.layers
        # Finding distinct rows would make a GPU wait for the host.
        if self.classifier.training or not batch.ids.is_cpu:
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
        return rows if self.bare else self._head(rows[:, None])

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
