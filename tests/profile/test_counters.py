"""The profile itself, on the kernels of tests/gpusim/selftest/known_counts.cu."""

import pytest
from profiles import BUILD, SIMULATOR_LIBRARY, Launches, events, run_profiled
from resources import read_resources, resident_blocks

pytestmark = pytest.mark.skipif(not SIMULATOR_LIBRARY.exists(), reason="this build has no CUDA")
PROGRAM = BUILD / "bin" / "gpusim_known_counts"


@pytest.fixture(scope="module")
def records():
    return run_profiled(PROGRAM)[0]


@pytest.fixture
def kernels(records):
    return Launches(events(records, "kernel")).by_name()


def test_bytes_are_distinct_and_strides_waste_sectors(kernels):
    for launch, stride in zip(kernels["strided"], (1, 2, 8), strict=True):
        assert (launch["grid"], launch["block"]) == ([3, 1, 1], [64, 1, 1])
        six_warps = {"4": {"requests": 6, "bytes": 6 * 128, "sectors": 6 * 4 * stride}}
        assert launch["read"] == launch["written"] == {"bytes": 128, "sectors": 4 * stride, "widths": six_warps}
        assert Launches([launch]).sector_use_by_launch() == 1 / stride
    assert kernels["strided"].wide_share() == 0


def test_half_sectors_show_by_request_only(kernels):
    halves = kernels["halves"]
    assert (halves.total("read", "bytes"), halves.total("written", "bytes")) == (1024, 512)
    assert (halves.wide_share(), halves.sector_use_by_launch(), halves.sector_use_by_request()) == (1, 1, 3 / 5)


def test_planted_bank_conflicts_are_found_in_and_out_of_loops(kernels):
    # Words at strides 0, 1, 2, 32 and 33; then double words, which go 16 lanes at a time, at strides 1 and 2.
    for launch, each in zip(kernels["banks"], (0, 0, 1, 31, 0, 0, 2), strict=True):
        assert (launch["shared_requests"], launch["bank_conflicts"]) == (4, 4 * each)
        assert (launch["in_loops"]["shared_requests"], launch["in_loops"]["bank_conflicts"]) == (3, 3 * each)


def test_copies_and_matrix_loads_conflict_too(kernels):
    dense, strided = kernels["tiles"]
    assert (dense["shared_requests"], dense["conflicts"]) == (2, [])
    copy, load = strided["conflicts"]
    assert "cp.async" in copy["at"] and "ldmatrix" in load["at"]
    assert copy["count"] == load["count"] == 4 * 7


def test_a_copy_overlaps_only_a_product_before_its_wait(kernels):
    assert [(each["async_bytes"], each["overlapped_bytes"]) for each in kernels["tiles"]] == [(512, 512), (512, 0)]


def test_instructions_are_counted_by_warp(kernels):
    once, eleven_times = kernels["countdown"]
    assert eleven_times["instructions"] - once["instructions"] == 2 * 10 * 4
    assert (eleven_times["in_loops"]["instructions"], eleven_times["opcodes"]["brev"]) == (2 * 11 * 4, 2 * 11)
    assert kernels["tiles"][0]["opcodes"]["mma"] == 1


def test_products(records):
    counts = [(each["flops"], each["bytes_read"], each["bytes_written"]) for each in events(records, "matmul")]
    assert counts == [(2 * 4 * 6 * 8, 4 * (32 + 48), 4 * 24), (2 * 4 * 6 * 8, 4 * (32 + 48 + 24), 4 * 24)]


def test_allocations_and_waits_keep_the_order_of_the_calls(records):
    order = [record["event"] for record in records]
    assert order[:3] == ["allocate", "allocate", "memset"]
    assert order[-6:] == ["kernel", "kernel", "wait", "kernel", "wait", "free"]
    assert [(each["kind"], each["bytes"]) for each in records[:2]] == [("device", 65536), ("pinned", 65536)]
    assert [wait["computations_left"] for wait in events(records, "wait")] == [2, 0]


def test_only_chosen_kernels_run(records):
    chosen = events(run_profiled("--only", "^(halves|tiles)$", PROGRAM)[0], "kernel")
    assert [each["name"] for each in chosen] == [each["name"] for each in events(records, "kernel")]
    assert {each["name"] for each in chosen if "instructions" in each} == {"halves", "tiles"}


def test_local_memory_shows_in_both_the_profile_and_the_binary(kernels):
    assert (kernels["on_the_stack"].total("local_requests"), kernels["halves"].total("local_requests")) == (6, 0)
    used = read_resources(PROGRAM)["sm_80"]
    assert (used["on_the_stack"].local_bytes, used["halves"].local_bytes) == (256, 0)


@pytest.mark.parametrize(
    ("threads", "registers", "shared_kib", "blocks"),
    [(32, 16, 0, 32), (256, 32, 0, 8), (128, 168, 0, 3), (128, 169, 0, 2), (128, 32, 40, 4), (128, 32, 41, 3)],
)
def test_occupancy(threads, registers, shared_kib, blocks):
    assert resident_blocks({"block": [threads, 1, 1], "shared_bytes": shared_kib << 10}, registers, "sm_80") == blocks
