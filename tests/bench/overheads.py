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


def speed_of(steps):
    return statistics.median(step["tokens_per_second"] for step in steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shard", type=Path, help="one shard of length 128 in NVIDIA's layout")
    parser.add_argument("--saves", type=int, default=7, help="one every five steps")
    parser.add_argument("--folder", type=Path, help="on the disk to be measured")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        shard = arguments.shard.resolve()
        small_steps = ["phases.1.global_batch_size=8", "checkpoint.every_steps=5"]  # so that little noise adds up
        steps = train(Path(name, "saving"), shard, *small_steps, f"--stop-after={5 * arguments.saves + 4}")
        plain, exact = (
            train(Path(name, value), shard, f"reproducible={value}", "--stop-after=4") for value in ("false", "true")
        )
    # A save stops the training for its copy, and its writing then slows the next step or two.
    lost = []
    for i in (index for index, step in enumerate(steps) if step["save_seconds"] > 0):
        usual = speed_of([*steps[i - 3 : i], steps[i + 2]])
        slowed = sum(seconds_of(step) * (1 - step["tokens_per_second"] / usual) for step in steps[i : i + 2])
        lost.append(steps[i]["save_seconds"] + slowed)
    print("seconds lost to each save:", *(f"{seconds:.2f}" for seconds in lost))
    print(f"at a save a minute, after the first, which also allocates: {statistics.mean(lost[1:]) / 60:.1%}")
    print(f"reproducible: {1 - speed_of(exact) / speed_of(plain):.1%} slower")


if __name__ == "__main__":
    main()
