#!/usr/bin/env python3
"""Trains a 2-layer BERT for 300 steps on the CPU, in fp32 and in bf16, and prints the held-out MLM losses as JSON."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import h5py

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from jobs import Job  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=Path, help="a folder of _training_ and _test_ shards in NVIDIA's layout")
    parser.add_argument("--hidden", type=int, default=128)
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--threads", default="auto")
    arguments = parser.parse_args()
    largest_id = 0
    for path in arguments.shards.glob("*.hdf5"):
        with h5py.File(path) as shard:
            length = shard["input_ids"].shape[1]
            largest_id = max(largest_id, shard["input_ids"][:].max(), shard["masked_lm_ids"][:].max())
    if largest_id == 0:
        parser.error(f"{arguments.shards} has no .hdf5 shards")
    model = {
        "vocab_size": int(largest_id) + 1,
        "hidden_size": arguments.hidden,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 4 * arguments.hidden,
    }
    phase = dict.fromkeys(["train_data", "eval_data"], str(arguments.shards.resolve()))
    phase |= {"sequence_length": length, "global_batch_size": 32, "steps": 300, "learning_rate": 0.01}
    config = {"device": "cpu", "seed": arguments.seed, "model": model, "eval": {"at_start": True}}
    losses = {}
    for precision in ["fp32", "bf16"]:
        with tempfile.TemporaryDirectory() as folder:
            job = Job(Path(folder), config | {"phases": [phase | {"warmup_steps": 30}]})
            job.run(f"precision={precision}", f"threads={arguments.threads}")
            losses.setdefault("start", job.evaluations()[0]["eval_mlm_loss"])
            losses[precision] = job.evaluations()[-1]["eval_mlm_loss"]
    print(json.dumps(losses))


if __name__ == "__main__":
    main()
