#!/usr/bin/env python3
"""Trains the same BERT on one GPU with bert_pretrain, tuned and plain, and with PyTorch, and compares their speeds.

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
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("BERT_BUILD_DIR", HERE.parents[1] / "build"))


def speed_of(lines: list[str]) -> float:
    steps = [json.loads(line) for line in lines]
    if not all(math.isfinite(step["loss"]) for step in steps):
        raise RuntimeError("its loss is not finite")
    return float(statistics.median(step["sequences_per_second"] for step in steps[1:]))


def measure_ours(arguments: argparse.Namespace, shard: Path, output: Path, seconds: float, **settings: object) -> float:
    """Its log, with the self-check's error and the tuner's choices, goes straight to our own output."""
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
        "micro_batch_size": arguments.micro_batch or "auto",
        "steps": 400,
        "learning_rate": 1e-4,
    }
    settings |= {"output_dir": str(output), "device": "cuda", "precision": arguments.precision}
    settings["attention"] = arguments.attention
    config = output.with_suffix(".yaml")
    config.write_text(json.dumps(settings | {"model": model, "phases": [phase]}))
    metrics = output / "metrics.jsonl"
    deadline = time.monotonic() + seconds
    with subprocess.Popen([BUILD / "bin/bert_pretrain", config]) as process:
        try:
            while len(lines := metrics.read_text().split("\n")[:-1] if metrics.exists() else []) < arguments.steps:
                if process.poll() is not None:
                    raise RuntimeError(f"it ended with status {process.returncode}")
                if time.monotonic() > deadline:
                    raise RuntimeError(f"it took more than {seconds:.0f} s")
                time.sleep(0.05)
        finally:
            process.kill()  # an orderly end would spend longer on a checkpoint than on the steps
    return speed_of(lines[: arguments.steps])


def measure_peer(arguments: argparse.Namespace, is_eager: bool, seconds: float) -> float:
    command = [sys.executable, str(HERE / "torch_bert.py"), f"--device={arguments.peer_device}"]
    for name in ["layers", "hidden", "vocabulary", "length", "batch", "micro_batch", "steps", "shard", "precision"]:
        if (value := getattr(arguments, name)) is not None:
            command.append(f"--{name.replace('_', '-')}={value}")
    command += ["--eager"] if is_eager else []
    # A preloaded simulator is for our programs, and cannot run PyTorch's.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    try:
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"it took more than {seconds:.0f} s") from None
    if result.returncode != 0:
        raise RuntimeError("\n".join(result.stderr.splitlines()[-15:]))
    lines = result.stdout.splitlines()[-arguments.steps :]
    print(f"PyTorch takes {json.loads(lines[0])['micro_batch']} sequences at once", flush=True)
    return speed_of(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shard", type=Path, help="one shard in NVIDIA's layout; without it, random full-length rows")
    sizes = {"layers": 24, "hidden": 1024, "vocabulary": 30522, "length": 128, "batch": 1024, "steps": 4}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    parser.add_argument("--micro-batch", type=int, help="by default, each side chooses its own for the card")
    parser.add_argument("--precision", choices=["bf16", "fp16", "fp32"], default="bf16", help="bf16 needs sm_80")
    parser.add_argument("--attention", choices=["fused", "cudnn"], default="fused")
    parser.add_argument("--seconds", type=float, default=3600, help="the plain path is left out if these run short")
    parser.add_argument("--peer-device", choices=["cuda", "cpu"], default="cuda", help="cpu is for rehearsals")
    parser.add_argument("--peer-eager", action="store_true", help="do without torch.compile")
    arguments = parser.parse_args()
    if arguments.steps < 2:
        parser.error("--steps must be at least 2")
    if arguments.micro_batch is not None and (arguments.micro_batch < 1 or arguments.batch % arguments.micro_batch):
        parser.error("--batch must be a multiple of --micro-batch")
    return arguments


class Contest:
    """Prints each speed as it arrives, and its ratio to the first contestant's."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.first: tuple[str, float] | None = None

    def enter(self, label: str, measure: Callable[[], float]) -> bool:
        print(f"-- {label}", flush=True)
        try:
            speed = measure()
        except RuntimeError as error:
            print(f"{error}\nresult: length {self.length}, {label}: failed", flush=True)
            return False
        ratio = f"; {self.first[0]} is {self.first[1] / speed:.2f} times as fast" if self.first else ""
        print(f"result: length {self.length}, {label}: {speed:.1f} sequences/s{ratio}", flush=True)
        self.first = self.first or (label, speed)
        return True


def compare(arguments: argparse.Namespace, folder: Path) -> bool:
    """Each contestant gets a share of the time that is left, so that one that hangs does not cost the others theirs."""
    started = time.monotonic()
    shard = arguments.shard or folder / "rows.hdf5"
    if not arguments.shard:
        sizes = [arguments.batch * arguments.steps, arguments.length, arguments.vocabulary]
        subprocess.run([BUILD / "tests/make_shard", shard, *map(str, sizes)], check=True)
    contest = Contest(arguments.length)

    def seconds_left() -> float:
        return started + arguments.seconds - time.monotonic()

    def ours(name: str, share: float, **settings: object) -> bool:
        seconds = share * seconds_left()
        return contest.enter(f"ours {name}", lambda: measure_ours(arguments, shard, folder / name, seconds, **settings))

    def peer(name: str, share: float) -> bool:
        label = f"PyTorch on {arguments.peer_device}, {name}"
        return contest.enter(label, lambda: measure_peer(arguments, name == "eager", share * seconds_left()))

    is_well = ours("tuned", 0.6, tuning="auto")
    our_seconds = time.monotonic() - started if is_well else 0
    # torch.compile needs a C compiler, Python's headers and a card that Triton knows.
    is_well &= (not arguments.peer_eager and peer("compiled", 0.8)) or peer("eager", 0.9)
    if seconds_left() < our_seconds:
        print("No time is left for the plain path.")
        return is_well
    return ours("plain", 0.95, tuning="off", self_check=False) and is_well


def main() -> int:
    arguments = parse_arguments()
    print(
        f"{arguments.layers} layers of {arguments.hidden} in {arguments.precision} | length {arguments.length} | "
        f"{arguments.batch} sequences a step | {arguments.shard or 'random full-length rows'}",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        return 0 if compare(arguments, Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
