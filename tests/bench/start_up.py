#!/usr/bin/env python3
"""The time to a tiny model's first step and its peak memory, by the number of shards and by the step resumed from."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from against_pytorch import run_measured  # noqa: E402
from jobs import Job  # noqa: E402
from shards import read_shard, write_shard  # noqa: E402

MODEL = {"hidden_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 2}


def make_job(folder, data, length, model=MODEL):
    phase = {"train_data": str(data), "sequence_length": length, "global_batch_size": 1, "learning_rate": 1e-4}
    config = {"device": "cpu", "threads": 1, "checkpoint": {"every_steps": 0}, "model": model}
    return Job(folder, config | {"phases": [phase | {"steps": 10**9}]})


def report(label, job, *arguments):
    start = time.perf_counter()
    _, memory = run_measured(job.command("--stop-after", 1, *arguments))
    print(f"{label:24}{time.perf_counter() - start:6.2f} s{1024 * memory:7.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shard", type=Path, help="in NVIDIA's layout; its rows are repeated to make a full-size shard")
    parser.add_argument("--rows", type=int, default=180_000)
    parser.add_argument("--late-step", type=int, default=100_000)
    arguments = parser.parse_args()
    arrays = read_shard(arguments.shard)
    count, length = arrays["input_ids"].shape
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        full = write_shard(
            folder / "full.hdf5", {key: rows[np.arange(arguments.rows) % count] for key, rows in arrays.items()}
        )
        for shards in (25, 256):
            data = folder / f"data-{shards}"
            data.mkdir()
            for index in range(shards):
                os.link(full, data / f"{index}.hdf5")
            report(f"{shards} shards", make_job(folder / str(shards), data, length), "phases.1.global_batch_size=256")

        job = make_job(
            folder / "resumed",
            Path(__file__).resolve().parents[2] / "data/sample/seq32",
            32,
            MODEL | {"vocab_size": 200},
        )
        for steps in (10, arguments.late_step - 11):
            job.run("--stop-after", steps)
            report(f"resuming at step {job.status()[2]}", job)


if __name__ == "__main__":
    main()
