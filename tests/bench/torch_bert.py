#!/usr/bin/env python3
"""Trains BERT in plain PyTorch, at its fastest, and prints each step's loss and speed as a line of JSON.

It uses autocast, scaled_dot_product_attention, a head on the masked rows only, torch.compile and fused AdamW, which is
cheaper than LAMB. It needs no other package, but h5py to read a shard. gpu_against_pytorch.py runs it.
"""

import argparse
import json
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

DROPOUT = 0.1
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
Rows = dict[str, Tensor]


class Layer(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(hidden, 3 * hidden)
        self.mix = nn.Linear(hidden, hidden)
        self.up = nn.Linear(hidden, 4 * hidden)
        self.down = nn.Linear(4 * hidden, hidden)
        self.norms = nn.ModuleList(nn.LayerNorm(hidden, eps=1e-12) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        dropout = DROPOUT if self.training else 0.0
        context = functional.scaled_dot_product_attention(q, k, v, mask, dropout).transpose(1, 2).flatten(2)
        # Autocast's LayerNorm returns fp32, which would double the traffic between the layers.
        x = self.norms[0](x + functional.dropout(self.mix(context), dropout)).to(x.dtype)
        inner = functional.gelu(self.up(x), approximate="tanh")
        return self.norms[1](x + functional.dropout(self.down(inner), dropout)).to(x.dtype)


class Heads(nn.Module):
    def __init__(self, hidden: int, vocabulary: int) -> None:
        super().__init__()
        self.transform = nn.Sequential(nn.Linear(hidden, hidden), nn.GELU("tanh"), nn.LayerNorm(hidden, eps=1e-12))
        self.decoder = nn.Linear(hidden, vocabulary)
        self.sentence = nn.Sequential(nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, 2))

    def forward(self, x: Tensor, positions: Tensor, ids: Tensor, sentence_labels: Tensor) -> Tensor:
        masked = x.gather(1, positions[..., None].expand(-1, -1, x.shape[2]))
        labels = torch.where(positions > 0, ids, -100)
        loss = functional.cross_entropy(self.decoder(self.transform(masked)).flatten(0, 1), labels.flatten())
        return loss + functional.cross_entropy(self.sentence(x[:, 0]), sentence_labels.flatten())


class Bert(nn.Module):
    def __init__(self, layers: int, hidden: int, vocabulary: int, length: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, hidden)
        self.positions = nn.Embedding(length, hidden)
        self.types = nn.Embedding(2, hidden)
        self.norm = nn.LayerNorm(hidden, eps=1e-12)
        self.layers = nn.ModuleList(Layer(hidden) for _ in range(layers))
        self.heads = Heads(hidden, vocabulary)
        self.heads.decoder.weight = self.words.weight
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

    def forward(self, rows: Rows, is_padded: bool, dtype: torch.dtype) -> Tensor:
        with torch.autocast(self.words.weight.device.type, dtype, enabled=dtype != torch.float32):
            return self.loss(rows, is_padded, dtype)

    def loss(self, rows: Rows, is_padded: bool, dtype: torch.dtype) -> Tensor:
        x = self.words(rows["input_ids"]) + self.positions.weight + self.types(rows["segment_ids"])
        x = functional.dropout(self.norm(x), DROPOUT, self.training).to(dtype)
        # Any mask rules out the flash kernel.
        mask = rows["input_mask"][:, None, None].bool() if is_padded else None
        for layer in self.layers:
            x = layer(x, mask)
        return self.heads(x, rows["masked_lm_positions"], rows["masked_lm_ids"], rows["next_sentence_labels"])


def full_length_rows(count: int, length: int, vocabulary: int) -> Rows:
    """Shaped as make_shard's are."""
    predictions = length * 5 // 32
    return {
        "input_ids": torch.randint(1, vocabulary, (count, length)),
        "input_mask": torch.ones(count, length),
        "segment_ids": (2 * torch.arange(length) // length).repeat(count, 1),
        "masked_lm_positions": (1 + 6 * torch.arange(predictions)).repeat(count, 1),
        "masked_lm_ids": torch.randint(1, vocabulary, (count, predictions)),
        "next_sentence_labels": torch.randint(2, (count,)),
    }


def read_rows(path: Path, count: int) -> Rows:
    import h5py

    with h5py.File(path) as shard:
        return {name: torch.from_numpy(dataset[:count].astype("int64")) for name, dataset in shard.items()}


def largest_micro_batch(arguments: argparse.Namespace, model: Bert, dtype: torch.dtype) -> int:
    """A power of two that divides the batch, and that fits the card by a generous estimate."""
    most_tokens = 32768  # more would gain nothing
    if arguments.device == "cuda":
        # The weights are there already. A gradient, two moments and a 16-bit copy are to come.
        room = 0.85 * torch.cuda.mem_get_info()[0] - 14 * sum(weight.numel() for weight in model.parameters())
        most_tokens = min(most_tokens, int(room / (23 * dtype.itemsize * arguments.hidden * arguments.layers)))
    size = 1
    while arguments.batch % (2 * size) == 0 and 2 * size * arguments.length <= most_tokens:
        size *= 2
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["layers", "hidden", "vocabulary", "length", "batch", "steps"]:
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--micro-batch", type=int, help="by default, as large as is useful and fits")
    parser.add_argument("--precision", choices=DTYPES, default="bf16")
    parser.add_argument("--shard", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--eager", action="store_true", help="do without torch.compile")
    arguments = parser.parse_args()

    if arguments.shard:
        data = read_rows(arguments.shard, arguments.batch * arguments.steps)
    else:
        data = full_length_rows(arguments.batch, arguments.length, arguments.vocabulary)
    is_padded = not data["input_mask"].all()
    data = {name: values.to(arguments.device) for name, values in data.items()}
    vocabulary = arguments.vocabulary + -arguments.vocabulary % 64  # tensor cores want it round
    with torch.device(arguments.device):
        model = Bert(arguments.layers, arguments.hidden, vocabulary, data["input_ids"].shape[1])
    dtype = DTYPES[arguments.precision]
    micro_batch = arguments.micro_batch or largest_micro_batch(arguments, model, dtype)
    # The layers then share one compiled graph. The whole model at once would take minutes.
    for part in [] if arguments.eager else [*model.layers, model.heads]:
        part.compile()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, eps=1e-6, fused=True)
    scaler = torch.amp.GradScaler(arguments.device, init_scale=1024, enabled=dtype == torch.float16)
    micro_batches = arguments.batch // micro_batch
    for _ in range(arguments.steps):
        start = time.perf_counter()
        for _ in range(micro_batches):
            chosen = torch.randint(len(data["input_ids"]), (micro_batch,), device=arguments.device)
            loss = model({name: values[chosen] for name, values in data.items()}, is_padded, dtype)
            scaler.scale(loss / micro_batches).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        record = {"loss": loss.item(), "micro_batch": micro_batch}  # waits for the GPU
        record["sequences_per_second"] = arguments.batch / (time.perf_counter() - start)
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
