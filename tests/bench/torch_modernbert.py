"""ModernBERT's masked-token loss in plain PyTorch, without dropout, as the judge in gpu_parity.py.

The modules have the names of a checkpoint's tensors. It needs no other package.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_bert import Rows

Config = dict[str, Any]


def dense(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def norm(config: Config) -> nn.LayerNorm:
    return nn.LayerNorm(config["hidden_size"], eps=config["norm_eps"], bias=False)


def rotated(x: Tensor, theta: float) -> Tensor:
    """Of [sequences, heads, positions, channels]."""
    positions, half = x.shape[2], x.shape[3] // 2
    counts = torch.arange(max(positions, half), dtype=torch.float64, device=x.device)
    angles = torch.outer(counts[:positions], theta ** (-counts[:half] / half))
    cos, sin = angles.cos().float(), angles.sin().float()
    a, b = x.chunk(2, dim=3)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=3).to(x.dtype)


class Layer(nn.Module):
    def __init__(self, config: Config, index: int) -> None:
        super().__init__()
        hidden, inner = config["hidden_size"], config["intermediate_size"]
        is_global = index % config["global_attn_every_n_layers"] == 0
        self.heads = config["num_attention_heads"]
        self.theta = config["global_rope_theta" if is_global else "local_rope_theta"]
        self.reach = config["max_position_embeddings"] if is_global else config["local_attention"] // 2
        self.attn_norm = norm(config) if index > 0 else nn.Identity()
        self.attn = nn.ModuleDict({"Wqkv": dense(hidden, 3 * hidden), "Wo": dense(hidden, hidden)})
        self.mlp_norm = norm(config)
        self.mlp = nn.ModuleDict({"Wi": dense(hidden, 2 * inner), "Wo": dense(inner, hidden)})

    def forward(self, x: Tensor, is_real: Tensor, distances: Tensor) -> Tensor:
        q, k, v = self.attn["Wqkv"](self.attn_norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # Padding sees itself, so that no query is left without a key.
        seen = is_real[:, None, None] & (distances <= self.reach) | (distances == 0)
        context = functional.scaled_dot_product_attention(rotated(q, self.theta), rotated(k, self.theta), v, seen)
        x = x + self.attn["Wo"](context.transpose(1, 2).flatten(2))
        first, second = self.mlp["Wi"](self.mlp_norm(x)).chunk(2, dim=2)
        return x + self.mlp["Wo"](functional.gelu(first) * second)


class ModernBert(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        hidden, vocabulary = config["hidden_size"], config["vocab_size"]
        words = nn.Embedding(vocabulary, hidden)
        self.model = nn.Module()
        self.model.embeddings = nn.ModuleDict({"tok_embeddings": words, "norm": norm(config)})
        self.model.layers = nn.ModuleList(Layer(config, index) for index in range(config["num_hidden_layers"]))
        self.model.final_norm = norm(config)
        self.head = nn.ModuleDict({"dense": dense(hidden, hidden), "norm": norm(config)})
        self.decoder = nn.Linear(hidden, vocabulary)
        self.decoder.weight = words.weight

    def forward(self, rows: Rows, _is_padded: bool, dtype: torch.dtype) -> Tensor:
        with torch.autocast(self.decoder.weight.device.type, dtype, enabled=dtype != torch.float32):
            return self.loss(rows)

    def loss(self, rows: Rows) -> Tensor:
        x = self.model.embeddings["norm"](self.model.embeddings["tok_embeddings"](rows["input_ids"]))
        places = torch.arange(x.shape[1], device=x.device)
        for layer in self.model.layers:
            x = layer(x, rows["input_mask"].bool(), (places[:, None] - places).abs())
        positions = rows["masked_lm_positions"]
        masked = self.model.final_norm(x.gather(1, positions[..., None].expand(-1, -1, x.shape[2])))
        logits = self.decoder(self.head["norm"](functional.gelu(self.head["dense"](masked))))
        labels = torch.where(positions > 0, rows["masked_lm_ids"], -100)
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
