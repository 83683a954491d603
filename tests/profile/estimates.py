"""Prints the estimates that docs/performance.md quotes, and more, from `bert_pretrain --dry-run`. Nothing is timed."""

import functools
import os
import re
import subprocess
import tempfile

import modernbert
from bert_large import MICRO_BATCH_TOKENS
from profiles import BUILD, ROOT, modelled

A100, H100 = "A100 SXM 40GB", "H100 SXM"
CARDS = (A100, "A100 SXM 80GB", H100, "H200 SXM", "L40S", "V100 SXM 32GB", "T4")
CLUSTER_GPUS = 64
BUS_RATES = (12.5, 100)  # of an all-reduce, in GB/s: one and eight 100 Gb/s links to a host
LENGTHS = (128, 512)  # of the recipe's phases
SETTINGS = ("gradient_reduction=bf16", "reproducible=true", "gradient_checkpointing=true")
H100_PEAK = 989e12
MODERNBERT_GOALS = {("base", 1024): "540,000", ("large", 1024): "193,000"}  # in tokens a second


@functools.cache
def dry_run(card: str, *arguments: str, recipe: str = "bert-large-lamb") -> str:
    """It runs in an empty folder, so that it finds none of the config's data."""
    command = [os.fspath(BUILD / "bin/bert_pretrain"), os.fspath(ROOT / f"configs/{recipe}.yaml"), *arguments]
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.check_output(
            [*command, "--dry-run", "--gpu", card], cwd=folder, stderr=subprocess.STDOUT, text=True
        )


def estimate(card: str, *overrides: str, ranks: int = 1, bus_rate: float = BUS_RATES[0]) -> dict[int, float]:
    """Sequences a second, by length."""
    log = dry_run(card, *overrides, "--ranks", str(ranks), "--bus-bandwidth", str(bus_rate))
    return dict(zip(LENGTHS, map(float, re.findall(r"estimate for phase \d: (\S+) sequences/s", log)), strict=True))


def assumed_rates(card: str, *overrides: str) -> list[float]:
    """Of products and attention in TFLOP/s, and of memory in GB/s."""
    [rates] = re.findall(r"(\S+) TFLOP/s in products, (\S+) in attention and (\S+) GB/s", dry_run(card, *overrides))
    return [float(rate) for rate in rates]


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |\n" for row in (header, *rows)]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]])


def rounded(rate: float) -> str:
    """To three digits."""
    return f"{float(f'{rate:.3g}'):,g}"


def one_gpu_table() -> str:
    rows = [[card, *map(rounded, [*assumed_rates(card), *estimate(card).values()])] for card in CARDS]
    rates = ["products, TFLOP/s", "attention, TFLOP/s", "memory, GB/s"]
    return table(["card", *rates, *(f"sequences/s at {length}" for length in LENGTHS)], rows)


def cluster_row(card: str, length: int, *overrides: str) -> list[str]:
    alone = estimate(card, *overrides)[length]
    together = [estimate(card, *overrides, ranks=CLUSTER_GPUS, bus_rate=bus)[length] for bus in BUS_RATES]
    scaled = [f"{rounded(rate)} ({rate / CLUSTER_GPUS / alone:.0%})" for rate in together]
    setting = ", ".join(f"`{each.replace('=', ': ')}`" for each in overrides)
    return [card, str(length), setting, rounded(alone), *scaled]


def cluster_table() -> str:
    rows = []
    for card in (A100, H100):
        rows += [cluster_row(card, length) for length in LENGTHS]
        rows += [cluster_row(card, LENGTHS[0], setting) for setting in SETTINGS]
    clusters = [f"{CLUSTER_GPUS} GPUs, {bus:g} GB/s" for bus in BUS_RATES]
    return table(["card", "length", "with", "one GPU", *clusters], rows)


def modernbert_speed(size: modernbert.Size, phase: int, *overrides: str) -> float:
    """Tokens a second on one H100."""
    log = dry_run(H100, *overrides, "--phase", str(phase), recipe=f"modernbert-{size.name}")
    [rate] = re.findall(r"estimate for phase \d: (\S+) sequences/s", log)
    return float(rate) * modernbert.LENGTHS[phase - 1]


def modernbert_row(size: modernbert.Size, phase: int) -> list[str]:
    length = modernbert.LENGTHS[phase - 1]
    larger = f"phases.{phase}.micro_batch_tokens={4 * MICRO_BATCH_TOKENS}"
    rates = modernbert_speed(size, phase), modernbert_speed(size, phase, larger)
    speeds = [f"{rounded(rate)} ({rate * size.flops_per_token(length) / H100_PEAK:.0%})" for rate in rates]
    work = modelled(size.layers, length, MICRO_BATCH_TOKENS, model=size.config())
    times = [f"{1e6 * work[f'{part}_seconds'] / MICRO_BATCH_TOKENS:.2f}" for part in ("product", "attention", "other")]
    return [size.name, f"{length:,}", MODERNBERT_GOALS.get((size.name, length), ""), *speeds, *times]


def modernbert_table() -> str:
    rows = [modernbert_row(size, phase) for size in (modernbert.BASE, modernbert.LARGE) for phase in (1, 2)]
    speeds = ["goal", "estimate", f"with {4 * MICRO_BATCH_TOKENS:,} tokens at once"]
    return table(["size", "length", *speeds, "products, µs a token", "attention", "other kernels"], rows)


if __name__ == "__main__":
    print("Estimated sequences a second. None of this is measured.\n")
    print(one_gpu_table())
    print(cluster_table())
    print("ModernBERT's estimated tokens a second on an H100.\n")
    print(modernbert_table(), end="")
