#!/usr/bin/env python3
"""Plots a run's loss and throughput to a PNG, with a column for each phase. The run may still be going.

Named evaluation sets get a row of their own, with a line for each.
"""

import argparse
import re
from pathlib import Path
from typing import Any

from run_records import Record, die, import_pyplot, read_records, require_room_for_figure, save_figure

MARKERS = "os^Dv"
COLOURS = 10  # in matplotlib's cycle


def evaluation_sets(records: list[Record]) -> list[str]:
    keys = {key for record in records if "eval_loss" in record for key in record}
    return sorted(match[1] for key in keys if (match := re.fullmatch("eval_(.+)_mlm_accuracy", key)))


def draw(plot: Any, records: list[Record], key: str, style: str, **options: Any) -> list[Any]:
    """Returns the line, or none if no record has the key."""
    points = [(record["step"], record[key]) for record in records if key in record]
    return list(plot.plot(*zip(*points, strict=True), style, linewidth=0.8, **options)) if points else []


def draw_sets(plot: Any, records: list[Record], names: list[str]) -> None:
    """They have a panel of their own, since a slow rise would not show beside training's fall."""
    lines = {}
    for index, name in enumerate(names):
        style = f"C{index % COLOURS}{MARKERS[index // COLOURS % len(MARKERS)]}-"
        for line in draw(plot, records, f"eval_{name}_mlm_loss", style, markersize=3):
            lines[name] = line
    plot.set(ylabel="held-out MLM loss")
    if lines:
        is_crowded = len(lines) > 6
        plot.legend(lines.values(), lines.keys(), ncols=1 + len(lines) // 7, fontsize="x-small" if is_crowded else None)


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

    names = evaluation_sets(records)
    rows = 3 if names else 2
    figure, axes = import_pyplot().subplots(
        rows, len(phases), figsize=(1 + 5 * len(phases), 3 * rows), sharex="col", squeeze=False, layout="constrained"
    )
    for phase, column in zip(phases, axes.T, strict=True):
        own = [record for record in records if record["phase"] == phase]
        above, below = column[0], column[-1]
        draw(above, own, "loss", "-", label="training")
        draw(above, own, "eval_loss", "o", label="held out")
        above.set(title=f"phase {phase}", ylabel="loss")
        above.legend()
        if names:
            draw_sets(column[1], own, names)
        draw(below, own, "sequences_per_second", "-")
        below.set(xlabel="step", ylabel="sequences/s", ylim=0)
    save_figure(figure, arguments.output)


if __name__ == "__main__":
    main()
