#!/usr/bin/env python3
"""What a checkpoint each minute, and reproducible: true, cost BERT-base on the CPU."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from jobs import Job  # noqa: E402


def train(folder, shard, *arguments):
    """Returns the steps' records, without the first."""
    model = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}
    phase = {"train_data": str(shard), "sequence_length": 128, "global_batch_size": 32, "micro_batch_size": 16}
    job = Job(folder, {"device": "cpu", "model": model, "phases": [phase | {"steps": 10**4, "learning_rate": 1e-4}]})
    job.run(*arguments)
    return job.steps()[1:]


def seconds_of(step):
    return step["compute_seconds"] + step["data_seconds"] + step["communication_seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shard", type=Path, help="one shard of length 128 in NVIDIA's layout")
    parser.add_argument("--saves", type=int, default=5, help="one every four steps")
    parser.add_argument("--folder", type=Path, help="on the disk to be measured")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        shard = arguments.shard.resolve()
        steps = train(Path(name, "plain"), shard, "checkpoint.every_steps=4", f"--stop-after={4 * arguments.saves + 3}")
        exact = train(Path(name, "exact"), shard, "reproducible=true", "--stop-after=5")
    # A save stops the training for its copy, and its writing then slows the next step or two.
    saves = [index for index, step in enumerate(steps) if step["save_seconds"] > 0]
    speed = statistics.median(steps[index + offset]["tokens_per_second"] for index in saves for offset in (-1, 2))
    stopped = sum(steps[index]["save_seconds"] for index in saves)
    slowed = sum(seconds_of(step) * (1 - step["tokens_per_second"] / speed) for i in saves for step in steps[i : i + 2])
    print("seconds stopped by each save:", *(f"{steps[index]['save_seconds']:.2f}" for index in saves))
    print(f"seconds lost to each one's writing: {slowed / len(saves):.2f}")
    print(f"at a save a minute: {(stopped + slowed) / len(saves) / 60:.1%} lost")
    print(f"reproducible: {1 - statistics.median(step['tokens_per_second'] for step in exact) / speed:.1%} slower")


if __name__ == "__main__":
    main()
