#!/usr/bin/env python3
"""Compares the loss and every gradient of one step of BERT or ModernBERT with PyTorch's in fp32.

The step must have had no dropout, no clipping, a learning rate of 0 and a beta1 of 0.5. Its checkpoint then holds the
weights that it used, and half of each gradient as the first moment. The yardstick for rounding is PyTorch's own error
in the same precision, since that depends on the depth, the weights and the card. It needs no package but PyTorch.
"""

import argparse
import json
import math
import mmap
import re
import sys
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor
from torch_bert import DTYPES, Bert, Rows
from torch_modernbert import ModernBert

# Our error may be this many times PyTorch's, plus a few roundings. Autocast keeps ModernBERT's residual stream in fp32,
# while ours has the activations' type, so there our errors are two to three times PyTorch's.
FACTOR = 3
GRADIENT_FLOORS = {"bf16": 1e-2, "fp16": 2e-3, "fp32": 1e-4}
LOSS_FLOORS = {"bf16": 2e-3, "fp16": 4e-4, "fp32": 2e-5}

MODULES = {
    "words": "bert.embeddings.word_embeddings",
    "positions": "bert.embeddings.position_embeddings",
    "types": "bert.embeddings.token_type_embeddings",
    "norm": "bert.embeddings.LayerNorm",
    "heads.transform.0": "cls.predictions.transform.dense",
    "heads.transform.2": "cls.predictions.transform.LayerNorm",
    "heads.decoder": "cls.predictions",
    "heads.sentence.0": "bert.pooler.dense",
    "heads.sentence.2": "cls.seq_relationship",
}
LAYER_MODULES = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "mix": ["attention.output.dense"],
    "norms.0": ["attention.output.LayerNorm"],
    "up": ["intermediate.dense"],
    "down": ["output.dense"],
    "norms.1": ["output.LayerNorm"],
}
Tensors = dict[str, Tensor]
Model = Bert | ModernBert


def read_safetensors(path: Path) -> Tensors:
    """Flat, in fp32, and read from the disk only when used."""
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    spans = {name: entry["data_offsets"] for name, entry in header.items() if name != "__metadata__"}
    return {
        name: torch.frombuffer(content, dtype=torch.float32, offset=start + first, count=(end - first) // 4)
        for name, (first, end) in spans.items()
    }


def in_checkpoint_names(model: Model, tensors: Tensors) -> Tensors:
    """Flat views of the model's tensors."""
    if isinstance(model, ModernBert):
        return {name: tensor.view(-1) for name, tensor in tensors.items()}
    views: Tensors = {}
    for name, tensor in tensors.items():
        module, role = name.rsplit(".", 1)
        if layer := re.fullmatch(r"layers\.(\d+)\.(.*)", module):
            modules = [f"bert.encoder.layer.{layer[1]}.{part}" for part in LAYER_MODULES[layer[2]]]
        else:
            modules = [MODULES[module]]
        views |= zip((f"{part}.{role}" for part in modules), tensor.view(-1).chunk(len(modules)), strict=True)
    return views


def load_model(checkpoint: Path, device: str) -> Model:
    config = json.loads((checkpoint / "config.json").read_text())
    sizes = [config[key] for key in ("num_hidden_layers", "hidden_size", "vocab_size", "max_position_embeddings")]
    with torch.device(device):
        model = (ModernBert(config) if config["model_type"] == "modernbert" else Bert(*sizes)).eval()
    stored = read_safetensors(checkpoint / "model.safetensors")
    weights = {name: weight.data for name, weight in model.named_parameters()}
    for name, view in in_checkpoint_names(model, weights).items():
        view.copy_(stored[name])
    return model


def differentiate(model: Model, rows: Rows, precision: str, loss_scale: float) -> tuple[float, Tensors]:
    model.zero_grad()
    loss = model(rows, True, DTYPES[precision])
    (loss * loss_scale).backward()
    gradients = {name: weight.grad.div_(loss_scale) for name, weight in model.named_parameters()}
    return loss.item(), in_checkpoint_names(model, gradients)


def errors_by_kind(got: Tensors, wanted: Tensors, scale: float = 1) -> dict[str, float]:
    """Relative, and over all the layers at once: a deep layer's queries and keys start with almost no gradient."""
    differences: dict[str, float] = defaultdict(float)
    sizes: dict[str, float] = defaultdict(float)
    for name, tensor in wanted.items():
        if name.endswith("key.bias"):  # always zero
            continue
        kind = re.sub(r"(bert\.encoder\.layer|model\.layers)\.\d+", "layers", name)
        # In one tensor, the values' gradient would hide those of the queries and keys.
        kinds = [f"{kind}, {part}" for part in "QKV"] if "Wqkv" in name else [kind]
        errors = scale * got[name].to(tensor.device) - tensor
        for kind, error, part in zip(kinds, errors.chunk(len(kinds)), tensor.chunk(len(kinds)), strict=True):
            differences[kind] += error.double().square().sum().item()
            sizes[kind] += part.double().square().sum().item()
    return {kind: math.sqrt(differences[kind] / sizes[kind]) for kind in sizes}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_dir", type=Path, help="of the run of one step")
    parser.add_argument("rows", type=Path, help="its batch, as make_shard --ragged prints it")
    parser.add_argument("--precision", choices=DTYPES, required=True, help="the run's")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    torch.set_float32_matmul_precision("highest")

    checkpoint = arguments.output_dir / "checkpoints/phase-1/global_step_1"
    step = json.loads((arguments.output_dir / "metrics.jsonl").read_text().splitlines()[0])
    moments = read_safetensors(checkpoint / "optimizer.safetensors")
    arrays = json.loads(arguments.rows.read_text())
    count = len(arrays["next_sentence_labels"])
    rows = {name: torch.tensor(values, device=arguments.device).view(count, -1) for name, values in arrays.items()}
    model = load_model(checkpoint, arguments.device)
    loss, gradients = differentiate(model, rows, "fp32", 1)
    rounded_loss, rounded_gradients = differentiate(model, rows, arguments.precision, step.get("loss_scale", 1))

    ours = errors_by_kind({name: moments[f"exp_avg.{name}"] for name in gradients}, gradients, scale=2)
    theirs = errors_by_kind(rounded_gradients, gradients)
    worst = max(ours, key=lambda kind: ours[kind])
    ours["the loss"], theirs["the loss"] = abs(step["loss"] / loss - 1), abs(rounded_loss / loss - 1)
    print(f"{'relative error against fp32':48}{'ours':>10}{'PyTorch':>10}{'allowed':>10}")
    wrong = []
    for kind, error in ours.items():
        allowed = FACTOR * theirs[kind] + (LOSS_FLOORS if kind == "the loss" else GRADIENT_FLOORS)[arguments.precision]
        print(f"{kind:48}{error:10.1e}{theirs[kind]:10.1e}{allowed:10.1e}")
        if not error <= allowed:
            wrong.append(kind)
    whose = "ModernBERT's" if isinstance(model, ModernBert) else "the"
    print(f"result: {whose} loss is {step['loss']:.5f} in our {arguments.precision}, and {loss:.5f} in PyTorch's fp32")
    print(f"result: the worst gradient is off by {ours[worst]:.1e} (PyTorch's own by {theirs[worst]:.1e}): {worst}")
    if wrong:
        print(f"result: these DISAGREE with PyTorch: {', '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
