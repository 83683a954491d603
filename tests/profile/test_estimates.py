"""The manual's estimates of GPU speed are the dry run's, and they respond to sizes and settings as a GPU would."""

import estimates
import pytest
from estimates import A100, H100, assumed_rates, estimate, rounded
from profiles import ROOT


@pytest.mark.parametrize("table", [estimates.one_gpu_table, estimates.cluster_table, estimates.modernbert_table])
def test_the_manual_has_the_dry_runs_tables(table):
    assert f"\n\n{table()}\n" in (ROOT / "docs/performance.md").read_text(), "paste what estimates.py prints"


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
