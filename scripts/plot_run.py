#!/usr/bin/env python3
"""Plots a run's loss and throughput to a PNG, with a column for each phase. The run may still be going."""

import argparse
from pathlib import Path

from run_records import die, import_pyplot, read_records, require_room_for_figure, save_figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: %(prog)s runs/bert-tiny")
    parser.add_argument("run", type=Path, help="its output_dir, or its metrics.jsonl")
    parser.add_argument("--output", type=Path, default=Path("run.png"), help="default run.png")
    arguments = parser.parse_args()
    require_room_for_figure(arguments.output)
    records = read_records(arguments.run)
    phases = sorted({record["phase"] for record in records if "loss" in record})
    if not phases:
        die(f"{arguments.run} has no steps yet")

    size = (1 + 5 * len(phases), 6)
    figure, axes = import_pyplot().subplots(
        2, len(phases), figsize=size, sharex="col", squeeze=False, layout="constrained"
    )
    for phase, (above, below) in zip(phases, axes.T, strict=True):
        lines = [(above, "loss", "-", "training"), (above, "eval_loss", "o", "held out")]
        for plot, key, style, label in [*lines, (below, "sequences_per_second", "-", "")]:
            if points := [(each["step"], each[key]) for each in records if each["phase"] == phase and key in each]:
                plot.plot(*zip(*points, strict=True), style, label=label, linewidth=0.8)
        above.set(title=f"phase {phase}", ylabel="loss")
        above.legend()
        below.set(xlabel="step", ylabel="sequences/s", ylim=0)
    save_figure(figure, arguments.output)


if __name__ == "__main__":
    main()
