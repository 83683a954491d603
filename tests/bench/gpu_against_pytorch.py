#!/usr/bin/env python3
"""Trains the same BERT on one GPU with bert_pretrain, with and without cuDNN, and with PyTorch, and compares them.

A figure is the median step, with the first left out. Every step includes dropout and the update. This script needs
only Python's own library, and torch_bert.py only PyTorch.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("BERT_BUILD_DIR", HERE.parents[1] / "build"))


def speed_of(lines: list[str]) -> float:
    steps = [json.loads(line) for line in lines]
    if not all(math.isfinite(step["loss"]) for step in steps):
        raise RuntimeError("its loss is not finite")
    return float(statistics.median(step["sequences_per_second"] for step in steps[1:]))


def measure_ours(arguments: argparse.Namespace, shard: Path, attention: str, folder: Path) -> float:
    model = {
        "vocab_size": arguments.vocabulary,
        "hidden_size": arguments.hidden,
        "num_hidden_layers": arguments.layers,
        "num_attention_heads": arguments.hidden // 64,
        "intermediate_size": 4 * arguments.hidden,
    }
    phase = {
        "train_data": str(shard),
        "sequence_length": arguments.length,
        "global_batch_size": arguments.batch,
        "micro_batch_size": arguments.micro_batch,
        "steps": 400,
        "learning_rate": 1e-4,
    }
    output, config, log = folder / attention, folder / f"{attention}.yaml", folder / f"{attention}.txt"
    settings = {"output_dir": str(output), "device": "cuda", "precision": "bf16", "attention": attention}
    config.write_text(json.dumps(settings | {"self_check": False, "model": model, "phases": [phase]}))
    metrics = output / "metrics.jsonl"
    command = [BUILD / "bin/bert_pretrain", config]
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=stream) as process:
        try:
            while len(lines := metrics.read_text().split("\n")[:-1] if metrics.exists() else []) < arguments.steps:
                if process.poll() is not None:
                    raise RuntimeError("\n".join(log.read_text().splitlines()[-3:]))
                time.sleep(0.05)
        finally:
            process.kill()  # an orderly end would spend longer on a checkpoint than on the steps
    return speed_of(lines[: arguments.steps])


def measure_peer(arguments: argparse.Namespace) -> float:
    command = [sys.executable, str(HERE / "torch_bert.py"), f"--device={arguments.peer_device}"]
    for name in ["layers", "hidden", "vocabulary", "length", "batch", "micro_batch", "steps", "shard"]:
        if (value := getattr(arguments, name)) is not None:
            command.append(f"--{name.replace('_', '-')}={value}")
    command += ["--eager"] if arguments.peer_eager else []
    # A preloaded simulator is for our programs, and cannot run PyTorch's.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError("\n".join(result.stderr.splitlines()[-15:]))
    return speed_of(result.stdout.splitlines()[-arguments.steps :])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shard", type=Path, help="one shard in NVIDIA's layout; without it, random full-length rows")
    sizes = {"layers": 24, "hidden": 1024, "vocabulary": 30522, "length": 128, "batch": 1024, "micro-batch": 128}
    for name, default in (sizes | {"steps": 5}).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    parser.add_argument("--attention", nargs="+", choices=["fused", "cudnn"], default=["fused"])
    parser.add_argument("--peer-device", choices=["cuda", "cpu"], default="cuda", help="cpu is for rehearsals")
    parser.add_argument("--peer-eager", action="store_true", help="do without torch.compile")
    arguments = parser.parse_args()
    if arguments.steps < 2 or arguments.micro_batch < 1 or arguments.batch % arguments.micro_batch != 0:
        parser.error("--steps must be at least 2, and --batch a multiple of --micro-batch")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    print(
        f"{arguments.layers} layers of {arguments.hidden} | length {arguments.length} | {arguments.batch} sequences a "
        f"step, {arguments.micro_batch} a pass | {arguments.shard or 'random full-length rows'}",
        flush=True,
    )
    peer = f"PyTorch on {arguments.peer_device}, {'eager' if arguments.peer_eager else 'compiled'}"
    speeds: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shard = arguments.shard or folder / "rows.hdf5"
        if not arguments.shard:
            sizes = [arguments.batch * arguments.steps, arguments.length, arguments.vocabulary]
            subprocess.run([BUILD / "tests/make_shard", shard, *map(str, sizes)], check=True)
        for contestant in [*arguments.attention, peer]:
            label = peer if contestant == peer else f"bert_pretrain, attention={contestant}"
            try:
                is_ours = contestant != peer
                speeds[label] = (
                    measure_ours(arguments, shard, contestant, folder) if is_ours else measure_peer(arguments)
                )
                print(f"{label:36}{speeds[label]:10.1f} sequences/s", flush=True)
            except RuntimeError as error:
                print(f"{label} failed: {error}", flush=True)
    for label, speed in speeds.items():
        if label != peer and peer in speeds:
            print(f"{label}: {speed / speeds[peer]:.2f} times the speed of {peer}")
    return 0 if len(speeds) == len(arguments.attention) + 1 else 1


if __name__ == "__main__":
    sys.exit(main())
