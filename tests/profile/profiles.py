"""Runs programs under the simulator's profile, and reads the records. docs/simulator.md defines them."""

import contextlib
import functools
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BERT_BUILD_DIR", ROOT / "build")).resolve()
SIMULATOR_LIBRARY = BUILD / "lib" / "libgpusim.so"
WORKLOAD = BUILD / "tests" / "profile_workload"
SECTOR_BYTES = 32
MMA_FLOPS = 2 * 16 * 8 * 16

Record = dict[str, Any]


def short_name(name: str) -> str:
    """'void bert::cuda::add_norm<float>(bert::AddNorm)' gives 'add_norm'. Attention's backward has two forms."""
    short = re.findall(r"(\w+)(?:<|\(|$)", name.replace("(anonymous namespace)", ""))[0]
    owner = re.search(r"Owner\)(\d)", name)
    return f"{short}, {('queries', 'keys')[int(owner[1])]}" if owner else short


def read_profile(path: Path, rank: int = 0) -> list[Record]:
    """One rank's records, in the order of the host's calls."""
    records = [json.loads(line) for line in path.read_text().splitlines()]
    return sorted((record for record in records if record["rank"] == rank), key=lambda record: record["call"])


def run_profiled(*arguments: object) -> tuple[list[Record], str]:
    """Returns the records, and what the program printed."""
    environment = os.environ | {"GPUSIM_LIBRARY": str(SIMULATOR_LIBRARY), "CUDA_VISIBLE_DEVICES": "0"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "profile.jsonl"
        command = [str(each) for each in (ROOT / "tests/gpusim/run", "--profile", path, *arguments)]
        printed = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
        return read_profile(path), printed


def events(records: list[Record], event: str) -> list[Record]:
    return [record for record in records if record["event"] == event]


class Launches(list[Record]):
    """Kernel records, and their counts taken together."""

    def total(self, *path: str) -> int:
        """The sum of record[path[0]][path[1]]... Only an opcode may be absent, and then it counts as 0."""
        holders = [functools.reduce(dict.__getitem__, path[:-1], record) for record in self]
        return sum(each.get(path[-1], 0) if path[0] == "opcodes" else each[path[-1]] for each in holders)

    def named(self, pattern: str) -> "Launches":
        return Launches(record for record in self if re.search(pattern, short_name(record["name"])))

    def by_name(self) -> dict[str, "Launches"]:
        names = dict.fromkeys(short_name(record["name"]) for record in self)
        return {name: self.named(f"^{name}$") for name in names}

    def distinct_bytes(self) -> int:
        return self.total("read", "bytes") + self.total("written", "bytes")

    def requested(self, count: str, width: int | None = None) -> int:
        return sum(
            counts[count]
            for record in self
            for direction in ("read", "written")
            for each, counts in record[direction]["widths"].items()
            if width in (None, int(each))
        )

    def wide_share(self) -> float:
        """Of the bytes that warps ask for, the share in 16-byte accesses."""
        return self.requested("bytes", 16) / self.requested("bytes")

    def sector_use_by_request(self, width: int | None = None) -> float:
        return self.requested("bytes", width) / self.requested("sectors", width) / SECTOR_BYTES

    def sector_use_by_launch(self) -> float:
        return self.distinct_bytes() / (self.total("read", "sectors") + self.total("written", "sectors")) / SECTOR_BYTES

    def partial_sum_bytes(self) -> int:
        """Written once and read once. All else that add_parts reads is the gradients that it writes back."""
        adding = self.named("add_parts")
        return 2 * (adding.total("read", "bytes") - adding.total("written", "bytes"))


@dataclass
class Profile:
    kernels: Launches
    products: list[Record]
    cleared_bytes: int
    tokens: int
    parameters: int

    def bytes_without_partial_sums(self) -> int:
        """Those sums do not grow with the tokens as the rest does."""
        return self.kernels.distinct_bytes() + self.cleared_bytes - self.kernels.partial_sum_bytes()


@contextlib.contextmanager
def config_file(text: str | None) -> Iterator[list[str]]:
    """Gives the arguments that name a file with this text, or none."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        print(text, file=file, flush=True)
        yield [file.name] if text else []


def modelled(
    layers: int, length: int, tokens: int, *options: str, row_multiple: int = 256, model: str | None = None
) -> dict[str, float]:
    """What the dry run's speed model finds in such a micro-batch."""
    with config_file(model) as config:
        command = [BUILD / "tests/modelled_work", layers, length, tokens // length, row_multiple, *config, *options]
        return dict(json.loads(subprocess.check_output(list(map(str, command)))))


@functools.cache
def profile_workload(
    part: str,
    lengths: tuple[int, ...] = (),
    dropout: float = 0.1,
    only: str = "bert::",
    card: str = "sm_80",
    tactics: tuple[str, ...] = (),
    model: str | None = None,
) -> Profile:
    """`part` and `tactics` are workload.cpp's, and `model` is the text of a config.json.

    By default all of our kernels run, and products are only recorded.
    """
    with config_file(model) as config:
        options = [*tactics, "--model", *config] if model else tactics
        records, printed = run_profiled("--card", card, "--only", only, WORKLOAD, part, dropout, *lengths, *options)
    records = records[records.index(events(records, "wait")[0]) :] if part != "whole" else records
    cleared = sum(record["bytes"] for record in events(records, "memset"))
    return Profile(Launches(events(records, "kernel")), events(records, "matmul"), cleared, sum(lengths), int(printed))
