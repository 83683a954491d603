"""The profiles of ModernBERT in bf16, with its recipe's dropout, that the tests and the report share."""

import json
from dataclasses import dataclass

from bert_large import MICRO_BATCH_TOKENS, NOTHING
from profiles import Profile, modelled, profile_workload

LENGTHS = (1024, 8192)
KINDS = ("local", "global")


@dataclass(frozen=True)
class Size:
    name: str
    layers: int
    hidden: int
    inner: int

    def config(self, **changes: int) -> str:
        sizes = {"num_hidden_layers": self.layers, "hidden_size": self.hidden, "intermediate_size": self.inner}
        keys = {"model_type": "modernbert", "num_attention_heads": self.hidden // 64, "attention_output_dropout": 0.1}
        return json.dumps(keys | sizes | changes)

    def config_of_kind(self, kind: str) -> str:
        """Its second and third layers are of this kind."""
        period = 3 if kind == "local" else 1
        return self.config(num_hidden_layers=3, global_attn_every_n_layers=period, vocab_size=1002, pad_token_id=0)

    def in_hiddens(self, byte_count: float, tokens: int) -> float:
        """As a multiple of H 16-bit values per token."""
        return byte_count / (2 * self.hidden * tokens)

    def flops_per_token(self, length: int) -> float:
        """As published figures count them: with 30% masked, only the window in a local layer, and no pruning."""
        hidden, global_layers = self.hidden, -(-self.layers // 3)
        dense = self.layers * (4 * hidden + 3 * self.inner) + 0.3 * (hidden + 50368)
        return 6 * hidden * (dense + 2 * (global_layers * length + (self.layers - global_layers) * 129))

    def least_traffic(self) -> float:
        """In H values a token, forward plus backward, with one kernel between each two of the library's products.

        Each kernel reads its inputs once and writes its results once. Attention reads Q, K and V and writes the
        context; backward reads those four and the context's gradient, and writes three gradients. Each of the two norms
        reads the branch and the stream, and writes the new stream and its output; backward moves as much. Dropout
        writes the branch's gradient. The gate reads two inner rows and writes one; backward reads three and writes two.
        """
        attention, norms, dropout, gate = 4 + 8, 2 * (4 + 4), 1, (3 + 5) * self.inner / self.hidden
        return attention + norms + dropout + gate

    def layer(self, kind: str, length: int = LENGTHS[0]) -> Profile:
        return profile_workload("layer", (length,), model=self.config_of_kind(kind))

    def partial_sum_traffic(self) -> float:
        """At a real micro-batch."""
        lengths = (LENGTHS[0],) * (MICRO_BATCH_TOKENS // LENGTHS[0])
        profile = profile_workload("layer", lengths, only="add_parts", model=self.config_of_kind("local"))
        return self.in_hiddens(profile.kernels.partial_sum_bytes(), profile.tokens)

    def layer_traffic(self, kind: str, length: int = LENGTHS[0]) -> float:
        """With the partial sums of a real micro-batch."""
        profile = self.layer(kind, length)
        return self.in_hiddens(profile.bytes_without_partial_sums(), profile.tokens) + self.partial_sum_traffic()

    def whole_model(self, length: int, card: str = "sm_80") -> Profile:
        """At a real micro-batch, with sizes but no counts."""
        lengths = (length,) * (MICRO_BATCH_TOKENS // length)
        return profile_workload("whole", lengths, only=NOTHING, card=card, model=self.config())

    def modelled_layer(self, kind: str, length: int, tokens: int) -> dict[str, float]:
        """An unpruned one. The last layer is of the same kind in both models."""
        two, three = (modelled(layers, length, tokens, model=self.config_of_kind(kind)) for layers in (2, 3))
        return {name: three[name] - two[name] for name in two}


BASE = Size("base", 22, 768, 1152)
LARGE = Size("large", 28, 1024, 2624)
NARROW = Size("narrow", 3, 128, 192)  # for counts at 8,192 tokens in a few seconds


def update() -> Profile:
    return profile_workload("update", tactics=("--stable-adamw",), model=BASE.config_of_kind("local"))
