#!/usr/bin/env python3
"""Kills a run at random moments, resumes it each time, and compares its end with an unbroken run's, bit for bit."""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from jobs import Job, assert_same_run, rank_process, small_config  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    draws = random.Random(arguments.seed)
    # Saves so frequent that most kills land in one.
    config = small_config() | {
        "checkpoint": {"every_steps": 2, "keep": 2},
        "eval": {"every_steps": 7, "max_sequences": 25},
    }
    for phase, steps_per_kill in zip(config["phases"], (1, 15), strict=True):
        phase["steps"] = steps_per_kill * arguments.kills
    with tempfile.TemporaryDirectory() as folder:
        unbroken, job = Job(Path(folder, "unbroken"), config), Job(Path(folder, "killed"), config)
        unbroken.run(ranks=arguments.ranks)
        metrics = job.output / "metrics.jsonl"
        within_a_save = 0
        for _ in range(arguments.kills):
            done = metrics.read_text().count('"grad_norm"') if metrics.exists() else 0
            with job.running(ranks=arguments.ranks, steps=done + 1) as launcher:
                victim = rank_process(launcher, draws.randrange(arguments.ranks))
                time.sleep(draws.uniform(0, 0.02))
                os.kill(victim, signal.SIGKILL)
                assert launcher.wait() != 0
            within_a_save += any(job.output.glob("checkpoints/*/.*.partial"))
        reached = job.status()[1]
        job.run(ranks=arguments.ranks)
        assert_same_run(job, unbroken)
    print(f"{arguments.kills} kills up to phase {reached}, {within_a_save} within a save: the same bits and metrics")


if __name__ == "__main__":
    main()
