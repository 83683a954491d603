"""The manual's estimates of GPU speed are the dry run's, and they respond to sizes and settings as a GPU would."""

import re

import estimates
import pytest
from estimates import A100, H100, assumed_rates, estimate, rounded
from profiles import ROOT

MANUAL = (ROOT / "docs/performance.md").read_text()
PROSE = " ".join(MANUAL.replace("**", "").split())


def rows_of(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def test_the_manual_has_the_dry_runs_table():
    assert f"\n\n{estimates.one_gpu_table()}\n" in MANUAL, "paste what estimates.py prints"


def test_the_manual_quotes_the_table_of_clusters():
    rows = {tuple(row[:3]): re.findall(r"\d+%", " ".join(row)) for row in rows_of(estimates.cluster_table())}
    slow, fast = rows[H100, "128", ""]
    halved, _ = rows[H100, "128", "`gradient_reduction: bf16`"]
    assert f"64 H100s keep {fast} of their speed with a bus bandwidth of 100 GB/s, and {slow} with 12.5 GB/s" in PROSE
    assert f"`gradient_reduction: bf16` raises to {halved}" in PROSE


def test_the_manual_quotes_the_table_of_modernbert():
    base, long_base, large, long_large = (row[3].split()[0] for row in rows_of(estimates.modernbert_table()))
    assert f"ModernBERT-base is estimated at {base} tokens/s and ModernBERT-large at {large}." in PROSE
    for figure, goal in zip((base, large), estimates.MODERNBERT_GOALS.values(), strict=True):  # 45% of the peak
        assert int(figure.replace(",", "")) < int(goal.replace(",", "")) and "Both fall short of 45%" in PROSE
    assert f"At length 8,192 the estimates are {long_base} and {long_large}." in PROSE


def test_the_readme_has_the_dry_runs_figures():
    a100, h100 = (rounded(estimate(card)[128]) for card in (A100, H100))
    text = " ".join((ROOT / "README.md").read_text().split())
    assert f"about {a100} sequences/s of BERT-large at length 128 on an A100, and {h100} on an H100" in text


def test_a_micro_batch_that_just_overflows_a_wave_is_slower():
    """At 108 sequences, every product of a layer has a whole number of waves on an A100's 108 multiprocessors."""
    whole, over = (
        estimate(A100, f"phases.1.micro_batch_size={size}", f"phases.1.global_batch_size={size * 512}")[128]
        for size in (108, 110)
    )
    assert over < 0.98 * whole


def test_on_a_slow_network_a_step_is_a_ring_all_reduce_of_fp32_gradients():
    sent = 336226108 * 4 * 2 * 63 / 64
    assert 65536 / estimate(H100, ranks=64, bus_rate=0.01)[128] == pytest.approx(sent / 0.01e9, rel=0.005)


def test_bf16_reduction_is_like_a_network_twice_as_fast():
    halved = estimate(H100, "gradient_reduction=bf16", ranks=64, bus_rate=5)[128]
    assert halved == pytest.approx(estimate(H100, ranks=64, bus_rate=10)[128], rel=0.005)
    assert halved > 1.3 * estimate(H100, ranks=64, bus_rate=5)[128]


@pytest.mark.parametrize("card", ["T4", "V100 SXM 32GB", A100])
def test_attention_has_tensor_cores_only_for_the_heads_that_the_kernels_take(card):
    assert assumed_rates(card)[1] > 5 * assumed_rates(card, "model.hidden_size=768")[1]
