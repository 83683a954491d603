#!/usr/bin/env python3
"""Sequences drawn from our shards against NVIDIA's shards of the same text: their statistics, and what they teach."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from jobs import Job  # noqa: E402
from texts import bert_data  # noqa: E402


def train(folder: Path, data: Path, arguments: argparse.Namespace, seed: int) -> dict[str, float]:
    """Returns the scores on NVIDIA's _test_ shards."""
    model = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 256}
    phase = {"train_data": str(data), "eval_data": str(arguments.nvidia), "sequence_length": arguments.length}
    phase |= {"global_batch_size": 32, "steps": arguments.steps, "learning_rate": 0.01, "warmup_ratio": 0.1}
    config = {"seed": seed, "tokenizer": str(arguments.vocab), "model": model, "eval": {"every_steps": 0}}
    job = Job(folder, config | {"phases": [phase]})
    job.run()
    return job.evaluations()[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, meaning in {
        "text": "a sentence a line",
        "vocab": "the vocab.txt of NVIDIA's shards",
        "nvidia": "a folder with _training_ shards of that text, and _test_ shards of another",
    }.items():
        parser.add_argument(name, type=lambda text: Path(text).resolve(), help=meaning)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=2, help="0 trains nothing")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours = Path(folder, "shards")
        bert_data("encode", arguments.text, "--tokenizer", arguments.vocab, "--output", ours)
        sources = {"NVIDIA's": arguments.nvidia / "*_training_*", "ours": ours}
        for name, data in sources.items():
            printed = bert_data("inspect", data, "--tokenizer", arguments.vocab, "--sequence-length", arguments.length)
            print(name, printed[printed.index("\nsequences:") : printed.index("sample:")])
        for seed in range(arguments.seeds):
            for name, data in sources.items():
                scores = train(Path(folder, f"{name} {seed}"), data, arguments, seed)
                print(
                    f"{name}, seed {seed}:", *(f"{key} {value:.4f}" for key, value in scores.items() if "eval" in key)
                )


if __name__ == "__main__":
    main()
