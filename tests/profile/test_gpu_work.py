"""The work that the dry run's speed model derives from sizes is the work that the simulator counts."""

import bert_large
import pytest
from bert_large import LAYERS, LENGTHS, MICRO_BATCH_TOKENS, SAMPLE_TOKENS
from profiles import MMA_FLOPS, SIMULATOR_LIBRARY, modelled

pytestmark = pytest.mark.skipif(not SIMULATOR_LIBRARY.exists(), reason="this build has no CUDA")
at_both_lengths = pytest.mark.parametrize("length", LENGTHS)


def modelled_layer(length, tokens):
    """An unpruned one."""
    one, two = (modelled(layers, length, tokens) for layers in (1, 2))
    return {name: two[name] - one[name] for name in one}


@at_both_lengths
def test_the_products_and_launches_of_a_micro_batch(length):
    counted, work = bert_large.whole_model(length), modelled(LAYERS, length, MICRO_BATCH_TOKENS)
    assert work["product_flops"] == sum(each["flops"] for each in counted.products)
    moved = sum(each["bytes_read"] + each["bytes_written"] for each in counted.products)
    assert work["product_bytes"] == pytest.approx(moved, rel=1e-4)  # the model leaves out the biases
    assert work["launches"] == len(counted.kernels) + len(counted.products)


@at_both_lengths
def test_a_layers_traffic_and_attention(length):
    counted = bert_large.layer_traffic(length) + bert_large.partial_sum_traffic()
    moved = modelled_layer(length, MICRO_BATCH_TOKENS)["kernel_bytes"]
    assert bert_large.in_hiddens(moved, MICRO_BATCH_TOKENS) == pytest.approx(counted, rel=0.005)
    multiplies = bert_large.layer(length).kernels.total("opcodes", "mma")
    assert modelled_layer(length, SAMPLE_TOKENS)["attention_flops"] == MMA_FLOPS * multiplies


@at_both_lengths
def test_the_traffic_of_the_embeddings_the_last_layer_and_the_heads(length):
    counted = bert_large.ends(length)
    moved = counted.kernels.distinct_bytes() + counted.cleared_bytes
    # The model gives each token its own row of the word table, although [MASK] repeats.
    assert modelled(1, length, SAMPLE_TOKENS, row_multiple=1)["kernel_bytes"] == pytest.approx(moved, rel=0.015)


def test_the_traffic_of_each_parameter():
    work = modelled(1, LENGTHS[0], SAMPLE_TOKENS)
    kernels = {
        "optimizer": bert_large.OPTIMIZER,
        "exact_sums_each_micro_batch": "add_to_exact_sums",
        "exact_sums_each_step": "round_exact_sums",
    }
    for name, pattern in kernels.items():
        assert work[name] == pytest.approx(bert_large.bytes_per_parameter(pattern), rel=0.005)


def test_checkpointing_runs_all_but_two_layers_forward_again():
    plain, again = (modelled(LAYERS, 128, SAMPLE_TOKENS, *options) for options in ([], ["checkpointing"]))
    forward = modelled_layer(128, SAMPLE_TOKENS)["product_flops"] / 3
    assert again["product_flops"] - plain["product_flops"] == (LAYERS - 2) * forward
