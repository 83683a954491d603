#!/usr/bin/env python3
"""Plots the loss and throughput of one run, or of several over each other, to a PNG. They may still be going.

By step, each phase has a column. By tokens or hours, the phases lie end to end.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

from run_curves import Curves
from run_figures import draw_alone, draw_together
from run_records import die, metrics_file, note, require_room_for_figure, save_figure

MOST_SETS = 8  # that get a row each without being asked for


def labels_of(runs: list[Path]) -> list[str]:
    """The shortest end of each run's path that no other's has."""
    files = [Path(os.path.abspath(metrics_file(run))) for run in runs]
    paths = [(file.parent if file.name == "metrics.jsonl" else file).parts for file in files]
    for run, path in zip(runs, paths, strict=True):
        if paths.count(path) > 1:
            die(f"{run} is given twice. Give each run once")
    ends = Counter(path[start:] for path in paths for start in range(len(path)))
    return [
        os.path.join(*next((path[-size:] for size in range(1, len(path)) if ends[path[-size:]] == 1), path))
        for path in paths
    ]


def chosen_sets(runs: list[Curves], wanted: list[str] | None, most: int | None) -> list[str]:
    names = sorted({name for run in runs for name in run.sets})
    for name in wanted or []:
        if name not in names:
            die(f"--set {name}: no run has that evaluation set. They have {', '.join(names) or 'none'}")
    if not wanted and most and len(names) > most:
        note(f"only the first {most} of {len(names)} evaluation sets are drawn. Choose others with --set")
    return list(dict.fromkeys(wanted or names[:most]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: %(prog)s runs/lamb runs/adamw --x tokens")
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="its output_dir, or its metrics.jsonl")
    parser.add_argument("--x", choices=["step", "tokens", "hours"], default="step", help="default step")
    parser.add_argument("--label", action="append", help="once for each run; default the end of its path")
    parser.add_argument("--set", action="append", metavar="NAME", help="draws only this evaluation set; repeatable")
    parser.add_argument("--output", type=Path, default=Path("run.png"), help="default run.png")
    arguments = parser.parse_intermixed_args()
    require_room_for_figure(arguments.output)
    labels = arguments.label or labels_of(arguments.runs)
    if len(labels) != len(arguments.runs):
        die(f"there are {len(labels)} labels for {len(arguments.runs)} runs. Give --label once for each run, in order")

    runs = [Curves(run, arguments.x) for run in arguments.runs]
    if len(runs) == 1 and arguments.x == "step":
        figure = draw_alone(runs[0], chosen_sets(runs, arguments.set, None), arguments.label and labels[0])
    else:
        figure = draw_together(runs, labels, chosen_sets(runs, arguments.set, MOST_SETS), arguments.x)
    save_figure(figure, arguments.output)


if __name__ == "__main__":
    main()
