#!/usr/bin/env python3
"""Trains a tiny model with reproducible: true on one CPU rank and on many, and compares their ends, bit for bit.

It is no part of the test run, where so many processes would starve the tests of deadlines.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from jobs import Job, small_config, trained_contents  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=64)
    ranks = parser.parse_args().ranks
    if ranks < 2:
        parser.error("--ranks must be at least 2")
    config = small_config() | {"reproducible": True}
    for phase in config["phases"]:
        # Every rank has a micro-batch, and some have more.
        phase |= {"global_batch_size": 2 * ranks + 13, "micro_batch_size": 2, "steps": 2}
    with tempfile.TemporaryDirectory() as folder:
        alone, many = Job(Path(folder) / "alone", config), Job(Path(folder) / "many", config)
        alone.run()
        many.run(ranks=ranks)
        if trained_contents(many.checkpoint(2, 2)) != trained_contents(alone.checkpoint(2, 2)):
            sys.exit(f"{ranks} ranks and one rank: the last checkpoints DIFFER")
    print(f"{ranks} ranks and one rank: the same bits")


if __name__ == "__main__":
    main()
