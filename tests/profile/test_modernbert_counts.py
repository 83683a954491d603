"""What decides ModernBERT's speed in bf16, and that the dry run's speed model knows it."""

import modernbert
import pytest
from bert_large import MICRO_BATCH_TOKENS, OPTIMIZER
from jobs import some
from modernbert import BASE, KINDS, LARGE, LENGTHS, NARROW
from profiles import MMA_FLOPS, SIMULATOR_LIBRARY, WORKLOAD, modelled, profile_workload
from resources import MULTIPROCESSORS, blocks_of, read_resources, resident_blocks

pytestmark = pytest.mark.skipif(not SIMULATOR_LIBRARY.exists(), reason="this build has no CUDA")
of_both_kinds = pytest.mark.parametrize("kind", KINDS)


def test_a_local_layer_s_work_per_token_does_not_grow_with_the_length():
    def per_token(length):
        profile = NARROW.layer("local", length)
        counts = {
            "instructions": profile.kernels.named("^(?!add_parts)").total("instructions"),
            "mma": profile.kernels.total("opcodes", "mma"),
            "requested bytes": profile.kernels.named("flash").requested("bytes"),
            "distinct bytes": profile.bytes_without_partial_sums(),
            "product flops": sum(product["flops"] for product in profile.products),
        }
        return {name: count / length for name, count in counts.items()}

    short, long = map(per_token, LENGTHS)
    # The 64 queries at each end see fewer keys, which spares 3.5% of the scores at 1,024 and 0.4% at 8,192.
    assert long == pytest.approx(short, rel=0.035)
    # Nine products, over the nine blocks of 16 keys that a block of queries can see.
    assert 9 * 2 * NARROW.hidden * 129 <= long["mma"] * MMA_FLOPS <= 9 * 2 * NARROW.hidden * 9 * 16


@pytest.mark.parametrize(("size", "kind"), [(BASE, "local"), (BASE, "global"), (LARGE, "local")])
def test_a_layer_s_traffic_is_within_15_percent_of_the_least(size, kind):
    assert size.least_traffic() <= size.layer_traffic(kind) <= 1.15 * size.least_traffic()


def test_the_norms_and_the_gate_move_each_value_once_in_whole_sectors():
    kernels = BASE.layer("local").kernels.named("residual_norm|gate").by_name()
    moved = {name: BASE.in_hiddens(launches.distinct_bytes(), LENGTHS[0]) for name, launches in kernels.items()}
    wanted = {"residual_norm": 8, "residual_norm_backward": 9, "gate": 4.5, "gate_backward": 7.5}
    assert moved == pytest.approx(wanted, rel=0.04)
    for name, launches in kernels.items():
        assert launches.wide_share() >= 0.95 and launches.sector_use_by_request() >= 0.95, name
        assert launches.total("bank_conflicts") == 0, name


def test_stable_adamw_sweeps_twice_in_whole_sectors():
    update = modernbert.update()
    kernels = update.kernels.named(OPTIMIZER)
    assert kernels.distinct_bytes() / update.parameters == pytest.approx(8 + 30, rel=0.005)
    assert modelled(1, 128, 128)["stable_adamw"] == 8 + 30
    assert kernels.wide_share() >= 0.95 and kernels.sector_use_by_request() >= 0.95


@pytest.mark.parametrize("card", ["sm_75", *MULTIPROCESSORS])
def test_none_of_its_kernels_spills(card):
    launches = some([*BASE.whole_model(LENGTHS[0]).kernels, *modernbert.update().kernels])
    assert [each["name"] for each in launches if read_resources(WORKLOAD)[card][each["symbol"]].local_bytes > 0] == []


@pytest.mark.parametrize("card", MULTIPROCESSORS)
def test_the_norms_backward_runs_in_one_wave(card):
    for launch in some(BASE.whole_model(LENGTHS[0]).kernels.named("residual_norm_backward")):
        registers = read_resources(WORKLOAD)[card][launch["symbol"]].registers
        assert blocks_of(launch) <= resident_blocks(launch, registers, card) * MULTIPROCESSORS[card]


@pytest.mark.parametrize(("size", "length"), [(BASE, 1024), (LARGE, 8192)])
def test_the_speed_model_has_the_products_and_launches_of_a_micro_batch(size, length):
    counted, work = size.whole_model(length), modelled(size.layers, length, MICRO_BATCH_TOKENS, model=size.config())
    assert work["product_flops"] == sum(each["flops"] for each in counted.products)
    assert work["product_bytes"] == sum(each["bytes_read"] + each["bytes_written"] for each in counted.products)
    assert work["launches"] == len(counted.kernels) + len(counted.products)


@of_both_kinds
def test_the_speed_model_has_a_layer_s_traffic_and_attention(kind):
    length = LENGTHS[0]
    work, sums = BASE.modelled_layer(kind, length, length), BASE.layer(kind).kernels.partial_sum_bytes()
    assert work["kernel_bytes"] == pytest.approx(BASE.layer(kind).bytes_without_partial_sums() + sums, rel=0.01)
    multiplies = BASE.layer(kind).kernels.total("opcodes", "mma")
    assert work["attention_flops"] == pytest.approx(MMA_FLOPS * multiplies, rel=0.005)


def test_the_speed_model_has_the_traffic_of_the_embeddings_the_last_layer_and_the_head():
    model = BASE.config(num_hidden_layers=1)
    counted = profile_workload("ends", (256,), model=model)
    work = modelled(1, 256, 256, row_multiple=1, model=model)
    # The model gives each token its own row of the word table and of its gradient, although [MASK] repeats.
    repeated = (256 * 3 // 10 - 1) * BASE.hidden * 3 * 4
    moved = counted.kernels.distinct_bytes() + counted.cleared_bytes
    assert work["kernel_bytes"] - repeated == pytest.approx(moved, rel=0.005)
