"""The judge: a Hugging Face sequence classifier whose label 1 means grammatical."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from ctdist.hardware import Hardware
from ctdist.judge import attention, packed
from ctdist.judge.batch import Batch
from ctdist.judge.vocabulary import Vocabulary


class Judge(nn.Module):
    def __init__(self, classifier: Any, tokenizer: Any, kernels: packed.Kernels | None = None) -> None:
        super().__init__()
        self.classifier, self.tokenizer = classifier, tokenizer
        config, kernels = classifier.config, kernels or packed.Kernels()
        self.packed = packed.PackedForward(classifier, kernels) if packed.supports(config) else None
        self.checkpointing = False
        positions = getattr(config, "max_position_embeddings", 0) - packed.first_position(classifier)
        self.vocabulary = Vocabulary(
            tokenizer, min(tokenizer.model_max_length, positions if positions > 0 else 512)
        )

    def train_on(self, hardware: Hardware) -> None:
        """Takes the hardware's kernels for passes with gradient."""
        if self.packed:
            kernels = packed.Kernels(
                attend=getattr(attention, hardware.attention), compiled=hardware.compiled
            )
            self.packed = packed.PackedForward(self.classifier, kernels)

    def enable_checkpointing(self) -> None:
        """Recompute each layer in the backward pass, and so keep far fewer activations."""
        self.checkpointing = True
        if not self.packed and self.classifier.supports_gradient_checkpointing:
            self.classifier.activation_checkpointing_enable({"use_reentrant": False})

    def wrap_layers(self, wrap: Callable[[nn.Module, Any], Any]) -> None:
        """Gives `wrap` each layer's module and the call that runs it, and calls its result instead."""
        if self.packed:
            self.packed.layers = [wrap(layer.source, layer) for layer in self.packed.layers]
            return
        for module in list(self.classifier.modules())[::-1]:
            if type(module).__name__ in (self.classifier._no_split_modules or ()):
                wrap(module, module.forward)

    def _unpacked(self, batch: Batch) -> Any:
        ids = batch.pad(batch.ids, self.tokenizer.pad_token_id or 0)
        return self.classifier(input_ids=ids, attention_mask=batch.mask.long())

    def forward(self, batch: Batch) -> Tensor:
        """The log odds [sequences] that each sequence is grammatical."""
        if self.packed:
            logits = self.packed(batch, self.checkpointing and self.training)
        else:
            logits = self._unpacked(batch).logits
        logits = logits.float()
        return logits[:, 1] - logits[:, 0]


class Encoder(Judge):
    """A network with no head, which a `Scorer` runs as it does a judge."""

    def forward(self, batch: Batch) -> Tensor:
        """Each token's last state [tokens, hidden]."""
        return self.packed(batch) if self.packed else batch.unpad(self._unpacked(batch).last_hidden_state)
