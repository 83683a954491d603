"""What decides the kernels' speed, at BERT-large's width in bf16. docs/performance.md has the figures."""

import bert_large
import pytest
from bert_large import HEADS, LENGTHS, ONE_KERNEL, WITH_EPILOGUES
from jobs import some
from profiles import BUILD, SIMULATOR_LIBRARY, WORKLOAD, Launches, events, profile_workload, run_profiled, short_name
from resources import MULTIPROCESSORS, blocks_of, read_resources, resident_blocks

pytestmark = pytest.mark.skipif(not SIMULATOR_LIBRARY.exists(), reason="this build has no CUDA")
at_both_lengths = pytest.mark.parametrize("length", LENGTHS)
on_both_cards = pytest.mark.parametrize("card", MULTIPROCESSORS)

TILE = 64
# For each of attention's kernels: the tiles that a block loads only once, and its products of 16 x 16 x 64.
ATTENTION = {"flash_attend": (1, 2), "flash_attend_backward, queries": (2, 3), "flash_attend_backward, keys": (2, 4)}
WHOLE = "flash_attend_backward_whole"
# These read a few numbers per row or chunk, so that their time is a launch's and not the memory's.
TINY = {"add_to_totals", "find_gradient_norm", "find_step_sizes"}
# These look their rows up one index at a time, and each index takes a request of its own.
INDEXED = {"add_to_word_table", "add_to_position_table"}


def ceil_div(value, divisor):
    return -(-value // divisor)


def assert_whole_sectors(kernels):
    for name, launches in some(each for each in kernels.by_name().items() if each[0] not in TINY):
        assert launches.wide_share() >= 0.95, name
        assert launches.sector_use_by_launch() >= 0.95, name
        assert launches.sector_use_by_request(16 if name in INDEXED else None) >= 0.95, name


@at_both_lengths
def test_a_layer_stays_within_its_traffic(length):
    # No design with GELU unfused moves less than 48 H, so a lower count would have missed a kernel.
    assert 48 <= bert_large.layer_traffic(length) <= 58


def test_one_backward_kernel_for_attention_saves_traffic():
    names = bert_large.layer(128, ONE_KERNEL).kernels.named("flash_|sum_part_of_rows").by_name()
    assert list(names) == ["flash_attend", WHOLE]
    assert 48 <= bert_large.layer_traffic(128, ONE_KERNEL) <= 49


def test_the_gelu_epilogues_save_more():
    # Attention moves 12 H, add_norm 16 H, and the gradient of GELU's bias 4 H.
    assert 32 <= bert_large.layer_traffic(128, WITH_EPILOGUES) <= 33


def test_partial_sums_are_a_small_part_of_it():
    assert 0 < bert_large.partial_sum_traffic() <= 1.25


@at_both_lengths
def test_a_layer_moves_whole_sectors(length):
    assert_whole_sectors(bert_large.layer(length).kernels)


@at_both_lengths
def test_the_embeddings_and_heads_move_whole_sectors(length):
    assert_whole_sectors(bert_large.ends(length).kernels.named("^(?!flash_)"))


def test_the_optimizer_and_the_exact_sums_move_whole_sectors():
    assert_whole_sectors(bert_large.update().kernels)


def test_the_exact_sums_move_each_value_once():
    assert bert_large.bytes_per_parameter("add_to_exact_sums") == 2 * (4 + 8)
    assert bert_large.bytes_per_parameter("round_exact_sums") == pytest.approx(8 + 4)


@at_both_lengths
def test_no_kernel_of_a_layer_has_a_bank_conflict(length):
    kernels = bert_large.layer(length).kernels
    assert all(kernels.by_name()[name].total("in_loops", "shared_requests") > 0 for name in ATTENTION)
    assert [conflict for launch in kernels for conflict in launch["conflicts"]] == []


@at_both_lengths
def test_attention_loads_every_tile_but_the_first_behind_products(length):
    tiles = length // TILE
    for name, (own_tiles, _) in ATTENTION.items():
        (launch,) = bert_large.layer(length).kernels.by_name()[name]
        per_query = 2 * 4 * TILE if name.endswith("keys") else 0
        tile_bytes = 2 * TILE * 64
        assert launch["async_bytes"] == blocks_of(launch) * (
            own_tiles * tile_bytes + tiles * (2 * tile_bytes + per_query)
        )
        assert launch["overlapped_bytes"] == blocks_of(launch) * (tiles - 1) * (2 * tile_bytes + per_query)


def test_attention_skips_what_lies_past_a_sequences_end():
    lengths = (200, 70, 17, 1)
    kernels = profile_workload("layer", lengths, only="flash_").kernels.by_name()
    for name, (_, products) in ATTENTION.items():
        others = TILE if name == "flash_attend" else 16  # the step along the other side
        blocks = sum(ceil_div(length, 16) * ceil_div(length, others) * others // 16 for length in lengths)
        assert kernels[name].total("opcodes", "mma") == HEADS * blocks * products * 8, name


def test_the_one_kernel_moves_each_value_once_and_has_no_bank_conflict():
    whole = bert_large.layer(128, ONE_KERNEL).kernels.named(WHOLE)
    assert_whole_sectors(whole)
    assert whole.requested("bytes") <= 1.001 * whole.distinct_bytes()
    assert whole.total("in_loops", "shared_requests") > 0
    assert whole.total("bank_conflicts") == 0


def test_the_one_kernel_finds_each_score_once_and_none_past_the_end():
    lengths = (128, 70, 17, 1)
    whole = profile_workload("layer", lengths, only="flash_", tactics=ONE_KERNEL).kernels.named(WHOLE)
    strips = [ceil_div(length, 16) for length in lengths]
    # Five products of 16 x 16 x 64 for each block of scores, and one for the column sums of each strip of Q, K and V.
    assert whole.total("opcodes", "mma") == HEADS * sum(5 * count**2 + 3 * count for count in strips) * 8


@on_both_cards
def test_two_blocks_of_the_one_kernel_share_a_multiprocessor(card):
    (launch,) = bert_large.layer(128, ONE_KERNEL).kernels.named(WHOLE)
    assert resident_blocks(launch, read_resources(WORKLOAD)[card][launch["symbol"]].registers, card) == 2


@pytest.mark.parametrize("program", ["unit_tests", "volta_tests"])
def test_older_cards_attend_on_tensor_cores_with_no_bank_conflict(program):
    """In fp16, with the T4's instructions and with the V100's. Only the T4 has ldmatrix."""
    case = "--gtest_filter=*Attending.RepeatsItsBits/cuda_fp16"
    records, _ = run_profiled("--card", "sm_75", BUILD / "tests" / program, case)
    kernels = Launches(events(records, "kernel")).named("attend").by_name()
    assert kernels.keys() == {*ATTENTION, WHOLE}
    for name, launches in kernels.items():
        assert launches.total("opcodes", "mma") > 0, name
        assert (launches.total("opcodes", "ldmatrix") > 0) == (program == "unit_tests"), name
        assert launches.total("bank_conflicts") == 0, name


@at_both_lengths
def test_dropout_is_well_under_half_of_attention(length):
    shares = bert_large.dropout_shares(length)
    assert shares.keys() == ATTENTION.keys()
    assert all(0 < share <= 0.4 for share in shares.values()), shares


@pytest.mark.parametrize("card", ["sm_75", *MULTIPROCESSORS])
def test_no_kernel_spills_or_uses_local_memory(card):
    kernels = read_resources(WORKLOAD)[card]
    assert {launch["symbol"] for launch in some(bert_large.whole_model(LENGTHS[0]).kernels)} <= kernels.keys()
    assert [name for name, used in kernels.items() if used.local_bytes > 0] == []


@at_both_lengths
def test_grids_fill_an_h100(length):
    kernels = bert_large.whole_model(length, "sm_90").kernels
    small = Launches(launch for launch in kernels if blocks_of(launch) < MULTIPROCESSORS["sm_90"])
    # The sentence head has a row to a sequence, and add_parts a block to 16 columns. Neither works per token.
    assert sorted(short_name(launch["name"]) for launch in small.named("^(?!add_parts|add_to_totals)")) == [
        "activate",
        "activate_backward",
        "sum_part_of_rows",
    ]


@on_both_cards
def test_kernels_that_sum_over_rows_run_in_one_wave(card):
    summing = bert_large.whole_model(LENGTHS[0]).kernels.named("(norm|embed|activate)_backward|sum_part_of_rows")
    assert len(summing.by_name()) == 4
    for launch in summing:
        registers = read_resources(WORKLOAD)[card][launch["symbol"]].registers
        assert blocks_of(launch) <= resident_blocks(launch, registers, card) * MULTIPROCESSORS[card], launch["name"]
