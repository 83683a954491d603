"""Prints the kernels' counts for BERT-large and ModernBERT in bf16. docs/performance.md quotes the totals.

It needs the build with tests.
"""

from collections.abc import Iterable, Sequence

import bert_large
import modernbert
from bert_large import LENGTHS, ONE_KERNEL, WITH_EPILOGUES, in_hiddens
from modernbert import BASE, KINDS, LARGE
from profiles import WORKLOAD, Launches, Record
from resources import MAX_WARPS, SHARED_KIB, blocks_of, read_resources, resident_blocks, warps_of


def print_table(title: str, header: list[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")


def both(figures: Iterable[str]) -> str:
    """At both lengths, or once if it is the same."""
    return "; ".join(dict.fromkeys(figures))


def access_columns(launches: Launches) -> list[str]:
    shares = (launches.wide_share(), launches.sector_use_by_request(), launches.sector_use_by_launch())
    return [*(f"{share:.1%}" for share in shares), str(launches.total("bank_conflicts"))]


def layer_columns(name: str, length: int) -> list[str]:
    profile = bert_large.layer(length)
    launches = profile.kernels.by_name()[name]
    moved = in_hiddens(launches.distinct_bytes(), profile.tokens)
    return [str(len(launches)), f"{moved:.2f}", *access_columns(launches)]


def print_traffic() -> None:
    header = ["16-byte accesses", "sector use by request", "by launch", "bank conflicts"]
    rows = []
    for name in bert_large.layer(LENGTHS[0]).kernels.by_name():
        by_length = [layer_columns(name, length) for length in LENGTHS]
        rows.append([f"`{name}`", *map(both, zip(*by_length, strict=True))])
    print_table("An unpruned layer, partial sums included:", ["kernel", "launches", "H values a token", *header], rows)
    print("\nH values a token, without partial sums:", both(f"{bert_large.layer_traffic(n):.2f}" for n in LENGTHS))
    print(f"Partial sums at a real micro-batch: {bert_large.partial_sum_traffic():.2f}")

    update = bert_large.update()
    others = Launches(bert_large.ends(LENGTHS[0]).kernels + update.kernels).by_name()
    in_layer = bert_large.layer(LENGTHS[0]).kernels.by_name()
    rows = [[f"`{name}`", *access_columns(launches)] for name, launches in others.items() if name not in in_layer]
    print_table("The embeddings, the heads and the optimizer:", ["kernel", *header], rows)
    print(f"\nThe optimizer's bytes a parameter: {bert_large.bytes_per_parameter(bert_large.OPTIMIZER):.1f}")
    parameters = bert_large.whole_model(LENGTHS[0]).parameters
    for name in ("add_to_exact_sums", "round_exact_sums"):
        each = bert_large.bytes_per_parameter(name)
        print(f"{name}: {each:.1f} bytes a parameter, {each * parameters / 1e9:.2f} GB for all {parameters:,}")


def print_attention() -> None:
    rows = []
    for length in LENGTHS:
        shares = bert_large.dropout_shares(length)
        for name, launches in bert_large.layer(length).kernels.named("flash_").by_name().items():
            blocks = bert_large.SAMPLE_TOKENS * length * bert_large.HEADS / 16**2
            per_block = [f"{launches.total(*path) / blocks:.0f}" for path in (["instructions"], ["opcodes", "mma"])]
            overlapped = launches.total("overlapped_bytes") / launches.total("async_bytes")
            rows.append([f"`{name}`", length, *per_block, f"{shares[name]:.1%}", f"{overlapped:.0%}"])
    header = ["kernel", "length", "instructions per 16 x 16 scores", "`mma`", "dropout", "copies behind products"]
    print_table("Attention:", header, rows)


def print_tactics() -> None:
    length = LENGTHS[0]
    rows = [[" ".join(each), f"{bert_large.layer_traffic(length, each):.2f}"] for each in (ONE_KERNEL, WITH_EPILOGUES)]
    print_table(f"With tactics, at length {length} and without partial sums:", ["tactics", "H values a token"], rows)

    name = "flash_attend_backward_whole"
    profile = bert_large.layer(length, ONE_KERNEL)
    whole = profile.kernels.named(name)
    blocks = profile.tokens * length * bert_large.HEADS / 16**2
    figures = {
        "H values a token": f"{in_hiddens(whole.distinct_bytes(), profile.tokens):.2f}",
        "16-byte accesses, sector use by request and by launch, bank conflicts": ", ".join(access_columns(whole)),
        "instructions per 16 x 16 scores": f"{whole.total('instructions') / blocks:.0f}",
        "`mma`": f"{whole.total('opcodes', 'mma') / blocks:.0f}",
        "dropout": f"{bert_large.dropout_shares(length, ONE_KERNEL)[name]:.1%}",
        "copies behind products": f"{whole.total('overlapped_bytes') / whole.total('async_bytes'):.0%}",
        "shared bytes": str(whole[0]["shared_bytes"]),
        **{f"{card}: registers, local bytes, occupancy": resource_column(whole[0], card) for card in SHARED_KIB},
    }
    print_table(f"`{name}`:", ["count", "value"], list(figures.items()))


def resource_column(launch: Record, card: str) -> str:
    used = read_resources(WORKLOAD)[card][launch["symbol"]]
    occupancy = resident_blocks(launch, used.registers, card) * warps_of(launch) / MAX_WARPS
    return f"{used.registers}, {used.local_bytes}, {occupancy:.0%}"


def print_resources() -> None:
    rows = []
    kernels = Launches(bert_large.whole_model(LENGTHS[0]).kernels + bert_large.update().kernels)
    for name, launches in kernels.by_name().items():
        launch = launches[0]
        grids = sorted(map(blocks_of, launches))
        row = [f"`{name}`", " to ".join(map(str, dict.fromkeys([grids[0], grids[-1]]))), 32 * warps_of(launch)]
        rows.append([*row, *(resource_column(launch, card) for card in SHARED_KIB)])
    header = ["kernel", "blocks", "threads", *(f"{card}: registers, local bytes, occupancy" for card in SHARED_KIB)]
    print_table(f"Launches at a real micro-batch of length {LENGTHS[0]}:", header, rows)


def print_modernbert() -> None:
    short, long = modernbert.LENGTHS
    rows = []
    for size in (BASE, LARGE):
        least = size.least_traffic()
        counted = [size.layer_traffic(kind) for kind in KINDS]
        rows.append([size.name, f"{least:.1f}", *(f"{each:.2f} ({each / least - 1:+.1%})" for each in counted)])
    print_table(f"ModernBERT's layers at length {short}, in H values a token:", ["size", "least", *KINDS], rows)

    rows = []
    for name, launches in BASE.layer("local").kernels.by_name().items():
        moved = f"{BASE.in_hiddens(launches.distinct_bytes(), short):.2f}"
        resources = (resource_column(launches[0], card) for card in SHARED_KIB)
        rows.append([f"`{name}`", len(launches), moved, *access_columns(launches), *resources])
    header = ["kernel", "launches", "H values a token", "16-byte accesses", "sector use by request", "by launch"]
    header += ["bank conflicts", *(f"{card}: registers, local bytes, occupancy" for card in SHARED_KIB)]
    print_table("A local layer of ModernBERT-base, partial sums included:", header, rows)

    rows = []
    for length in (short, long):
        kernels = BASE.layer("local", length).kernels
        counts = [kernels.total(*path) / length for path in (["instructions"], ["opcodes", "mma"])]
        rows.append([length, *(f"{count:,.0f}" for count in counts), f"{BASE.layer_traffic('local', length):.2f}"])
    print_table("That layer, for each token:", ["length", "instructions", "`mma`", "H values"], rows)
    update = modernbert.update()
    moved = update.kernels.named(bert_large.OPTIMIZER).distinct_bytes()
    print(f"\nStableAdamW's bytes a parameter, unclipped: {moved / update.parameters:.1f}")


if __name__ == "__main__":
    print(f"Where two figures stand together, they are for lengths {LENGTHS[0]} and {LENGTHS[1]}.")
    print_traffic()
    print_attention()
    print_tactics()
    print_resources()
    print_modernbert()
