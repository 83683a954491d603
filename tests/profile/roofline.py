"""Prints the estimates of docs/performance.md: counted work, divided by rates that are assumed. Nothing is timed.

Launches run one after another. Each takes as long as its arithmetic or its traffic, whichever is slower, and no byte
stays in the cache from one launch to the next.
"""

import math
from dataclasses import dataclass

import bert_large
from bert_large import HIDDEN, LAYERS, LENGTHS, MICRO_BATCH_TOKENS
from profiles import Profile
from report import print_table

MMA_FLOPS = 2 * 16 * 8 * 16
GLOBAL_BATCH = {128: 65536, 512: 32768}
CLUSTER_GPUS = 64
BUS_RATES = (12.5e9, 100e9)  # of an all-reduce, in bytes a second: one and eight 100 Gb/s links to a node
CLUSTERS = [f"{CLUSTER_GPUS} GPUs, {bus / 1e9:g} GB/s" for bus in BUS_RATES]
WORD_TABLE = 30522 * HIDDEN


@dataclass(frozen=True)
class Rates:
    """A second's worth."""

    product_flops: float
    attention_flops: float
    memory_bytes: float
    launches: float

    @classmethod
    def of(
        cls, peak_flops: float, peak_bytes: float, product_share: float, attention_share: float
    ) -> dict[str, "Rates"]:
        """The nominal peaks, and what good kernels are assumed to reach."""
        return {
            "peak": cls(peak_flops, peak_flops, peak_bytes, math.inf),
            "assumed": cls(product_share * peak_flops, attention_share * peak_flops, 0.85 * peak_bytes, 1 / 3e-6),
        }


# The H100 reaches its peak only through wgmma, which our attention does not use.
CARDS = {
    "A100 40 GB": Rates.of(312e12, 1555e9, 0.80, 0.55),
    "A100 80 GB SXM": Rates.of(312e12, 2039e9, 0.80, 0.55),
    "H100 SXM": Rates.of(989e12, 3350e9, 0.70, 0.35),
}


def kernel_seconds_per_token(profile: Profile, rates: Rates) -> float:
    """Without the partial sums."""
    seconds = (profile.cleared_bytes - profile.kernels.partial_sum_bytes()) / rates.memory_bytes
    for launches in profile.kernels.by_name().values():
        arithmetic = MMA_FLOPS * launches.total("opcodes", "mma") / rates.attention_flops
        seconds += max(arithmetic, launches.distinct_bytes() / rates.memory_bytes)
    return seconds / profile.tokens


def pass_seconds(length: int, rates: Rates) -> tuple[float, float]:
    """Of one micro-batch: in cuBLASLt, and in all."""
    whole = bert_large.whole_pass(length)
    products = sum(
        max(each["flops"] / rates.product_flops, (each["bytes_read"] + each["bytes_written"]) / rates.memory_bytes)
        for each in whole.products
    )
    per_token = (LAYERS - 1) * kernel_seconds_per_token(bert_large.layer(length), rates)
    per_token += kernel_seconds_per_token(bert_large.ends(length), rates)
    per_token += LAYERS * bert_large.partial_sum_traffic() * 2 * HIDDEN / rates.memory_bytes
    gaps = (len(whole.kernels) + len(whole.products)) / rates.launches
    return products, products + MICRO_BATCH_TOKENS * per_token + gaps


def sequences_per_second(
    length: int, rates: Rates, gpus: int = 1, bus_rate: float = math.inf, reproducible: bool = False
) -> float:
    """Per GPU."""
    parameters = bert_large.whole_pass(length).parameters
    step_bytes = bert_large.bytes_per_parameter(bert_large.OPTIMIZER) + 4  # and clearing the gradient
    _, one_pass = pass_seconds(length, rates)
    # A ring sums fp32 gradients behind the last backward pass, but the word table's is complete only after it.
    per_parameter = 4 * 2 * (gpus - 1) / gpus / bus_rate
    exposed = per_parameter * WORD_TABLE + max(0, per_parameter * (parameters - WORD_TABLE) - 2 / 3 * one_pass)
    if reproducible:  # sums of twice the size, cleared each step, and sent only after the last pass
        one_pass += parameters * bert_large.bytes_per_parameter("add_to_exact_sums") / rates.memory_bytes
        step_bytes += bert_large.bytes_per_parameter("round_exact_sums") + 8
        exposed = 2 * per_parameter * parameters
    sequences = GLOBAL_BATCH[length] / gpus
    passes = sequences * length / MICRO_BATCH_TOKENS
    return sequences / (passes * one_pass + parameters * step_bytes / rates.memory_bytes + exposed)


def print_cost_of_reproducing() -> None:
    rows = []
    for card, rates in CARDS.items():
        row = [card]
        for gpus, bus in [(1, math.inf), *((CLUSTER_GPUS, bus) for bus in BUS_RATES)]:
            plain, exact = (sequences_per_second(LENGTHS[0], rates["assumed"], gpus, bus, on) for on in (False, True))
            row.append(f"{1 - exact / plain:.0%}")
        rows.append(row)
    title = f"Estimated loss of speed with `reproducible: true`, at length {LENGTHS[0]}. None of this is measured:"
    print_table(title, ["card", "one GPU", *CLUSTERS], rows)


def print_speeds() -> None:
    rows = []
    for length in LENGTHS:
        for card, rates in CARDS.items():
            products, whole = pass_seconds(length, rates["assumed"])
            bound, alone = (sequences_per_second(length, rates[kind]) for kind in ("peak", "assumed"))
            together = [sequences_per_second(length, rates["assumed"], CLUSTER_GPUS, bus) for bus in BUS_RATES]
            scaled = [f"{CLUSTER_GPUS * each:,.0f} ({each / alone:.0%})" for each in together]
            rows.append([card, length, f"{bound:,.0f}", f"{alone:,.0f}", f"{products / whole:.0%}", *scaled])
    header = ["card", "length", "one GPU at its peaks", "at the assumed rates", "time in cuBLASLt", *CLUSTERS]
    print_table("Estimated sequences a second. None of this is measured:", header, rows)


if __name__ == "__main__":
    print_speeds()
    print_cost_of_reproducing()
