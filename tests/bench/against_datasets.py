#!/usr/bin/env python3
"""bert_data encode from each format of table, beside datasets.map with a fast tokenizer: in one run."""

import argparse
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

import pyarrow as pa  # noqa: E402
from jobs import contents  # noqa: E402
from tables import FILES, datasets_library, json_lines_bytes, parquet_bytes, write_bytes, write_mds  # noqa: E402
from texts import PROGRAM  # noqa: E402

CORES = len(os.sched_getaffinity(0))
WRITERS = {
    "lines.jsonl": json_lines_bytes,
    "snappy.parquet": partial(parquet_bytes, row_group_size=10_000),
    "zstd.parquet": partial(parquet_bytes, row_group_size=10_000, compression="zstd"),
    "one group.parquet": partial(parquet_bytes, row_group_size=1 << 26),
    "stream.arrow": FILES["stream.arrow"],
    "pyarrow.csv": FILES["pyarrow.csv"],
    "array.json": FILES["array.json"],
}
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import os, sys, time
start = time.perf_counter()
silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def encode(source: Path, tokenizer: Path, *options: str) -> tuple[float, float]:
    """Returns bert_data's seconds from start to exit, and its peak memory in MiB."""
    shutil.rmtree(source.parent / "shards", ignore_errors=True)
    command = [PROGRAM, "encode", source, "--tokenizer", tokenizer, "--output", source.parent / "shards", *options]
    seconds, memory = subprocess.check_output([sys.executable, "-IS", "-c", MEASURE, *map(str, command)]).split()
    return float(seconds), float(memory)


def read_documents(text: Path) -> list[str]:
    """Paragraphs, joined into documents of about 2 kB, as web pages are."""
    documents = [""]
    for paragraph in text.read_text(errors="ignore").split("\n\n"):
        if len(documents[-1]) > 2000:
            documents.append("")
        documents[-1] += " ".join(paragraph.split()) + "\n"
    return documents


def write_all(documents: list[str], folder: Path) -> list[Path]:
    table = pa.table({"id": range(len(documents)), "text": documents})
    paths = [write_bytes(folder / name, write(table)) for name, write in WRITERS.items()]
    return [*paths, write_mds(folder / "zstd mds", table.to_pylist(), {"id": "int", "text": "str"}, compression="zstd")]


def time_map(source: Path, tokenizer: Path, processes: int | None) -> float:
    """Only the map is timed. The imports, the tokenizer's loading and Parquet's conversion to Arrow are not."""
    os.environ["TOKENIZERS_PARALLELISM"] = str(processes is None).lower()
    from transformers import AutoTokenizer, logging

    logging.set_verbosity_error()
    fast = AutoTokenizer.from_pretrained(tokenizer)
    unwanted = {"add_special_tokens": False, "return_attention_mask": False, "return_token_type_ids": False}
    with tempfile.TemporaryDirectory(dir=source.parent) as cache:
        rows = datasets_library().Dataset.from_parquet(str(source), cache_dir=cache)
        start = time.perf_counter()
        rows.map(
            lambda batch: fast(batch["text"], **unwanted),
            batched=True,
            num_proc=processes,
            remove_columns=rows.column_names,
        )
        return time.perf_counter() - start


def time_peer(source: Path, tokenizer: Path, processes: int | None) -> float:
    """In a new process, since tokenizers turns its threads off for good after a fork."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(time_map, source, tokenizer, processes).result()


def compare_speed(documents: list[str], tokenizer: Path, folder: Path, rounds: int) -> None:
    paths = write_all(documents, folder)
    shards = []
    for path in paths:
        encode(path, tokenizer)
        shards.append(contents(folder / "shards"))
    assert all(other == shards[0] for other in shards), "the formats gave different shards"
    ours: dict[str, Callable[[], float]] = {path.name: lambda path=path: encode(path, tokenizer)[0] for path in paths}
    peers = {
        f"datasets.map, {CORES} threads": partial(time_peer, paths[1], tokenizer, None),
        f"datasets.map, {CORES} processes": partial(time_peer, paths[1], tokenizer, CORES),
    }
    seconds: dict[str, list[float]] = {name: [] for name in ours | peers}
    for _ in range(rounds):
        for name, work in [*ours.items()] * 3 + [*peers.items()]:
            seconds[name].append(work())
    megabytes = sum(len(document.encode()) for document in documents) / 1e6
    speeds = {name: megabytes / statistics.median(times) for name, times in seconds.items()}
    peer = max(speeds[name] for name in peers)
    print(f"{megabytes:.0f} MB in {len(documents)} documents, on {CORES} cores")
    for name, speed in speeds.items():
        print(f"{name:28} {speed:6.1f} MB/s {speed / speeds[paths[0].name]:5.0%} of JSON Lines {speed / peer:5.1f}x")


def compare_memory(documents: list[str], tokenizer: Path, folder: Path) -> None:
    for copies in (1, 10):
        for path in write_all(documents * copies, folder / str(copies)):
            print(
                f"{copies:2} x {path.name:20} {statistics.median(encode(path, tokenizer)[1] for _ in range(3)):.0f} MiB"
            )
        shutil.rmtree(folder / str(copies))
    for millions in (4, 16):
        path = write_bytes(folder / "short.txt", "".join(f"Owl {i}.\n" for i in range(millions * 10**6)))
        runs = [encode(path, tokenizer, "--layout", "lines", *options) for options in ([], ["--deduplicate"])]
        print(f"{millions} million documents:", ", with --deduplicate ".join(f"{s:.1f} s {m:.0f} MiB" for s, m in runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "memory"])
    parser.add_argument("text", type=Path)
    parser.add_argument("--tokenizer", type=Path, required=True, help="a Hugging Face folder")
    parser.add_argument("--copies", type=int, default=1, help="of the text")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    documents = read_documents(arguments.text) * arguments.copies
    with tempfile.TemporaryDirectory() as folder:
        if arguments.measure == "speed":
            compare_speed(documents, arguments.tokenizer, Path(folder), arguments.rounds)
        else:
            compare_memory(documents, arguments.tokenizer, Path(folder))


if __name__ == "__main__":
    main()
