#!/usr/bin/env python3
"""Is N ranks faster than 1, and why not? Runs the same first steps on each rank count, and compares them.

The runs use a temporary folder, and never touch the config's own output_dir.
"""

import argparse
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from run_records import Record, die, find_program, import_pyplot, read_records, require_room_for_figure, save_figure

PARTS = ("compute", "data", "communication")
# Rounding in 16 bits stays well below this over a few steps, and a lost share of the batch does not.
LOSS_BOUND = 2e-3
REMEDIES = {
    "compute": "each rank computes more slowly. They may share cores or memory bandwidth, or have too little work",
    "data": "the ranks wait for data. Copy the shards to a faster disk",
    "communication": "the ranks wait for each other. Raise global_batch_size, and check the link with bert_doctor",
}


@dataclass
class Run:
    ranks: int
    steps: list[Record]

    def median(self, key: str) -> float:
        """Without the first step, which also warms up."""
        return statistics.median(step[key] for step in self.steps[1:])

    @property
    def speed(self) -> float:
        return self.median("sequences_per_second")

    def seconds(self, part: str) -> float:
        return self.median(f"{part}_seconds")

    def share(self, part: str) -> float:
        return self.seconds(part) / sum(map(self.seconds, PARTS))

    def efficiency(self, base: "Run") -> float:
        return self.speed / base.speed * base.ranks / self.ranks

    def loss_difference(self, base: "Run") -> float:
        return max(abs(ours["loss"] / theirs["loss"] - 1) for ours, theirs in zip(self.steps, base.steps, strict=True))


def measure(arguments: argparse.Namespace, ranks: int) -> Run:
    # Here and not in /tmp, so that all hosts see it.
    with tempfile.TemporaryDirectory(prefix="scaling-", dir=".") as folder:
        command = [
            *shlex.split(arguments.launcher.replace("{}", str(ranks))),
            find_program("bert_pretrain"),
            *arguments.config,
        ]
        command += [f"output_dir={folder}", "phases.1.eval_data=", "--phase=1", f"--stop-after={arguments.steps}"]
        try:
            result = subprocess.run([*command, f"--expect-ranks={ranks}"], stdout=subprocess.DEVNULL)
        except OSError as error:
            die(f"{command[0]} cannot be run ({error.strerror}). Name another with --launcher")
        if result.returncode != 0:
            die(f"the run on {ranks} ranks ended with status {result.returncode}; see above")
        steps = [record for record in read_records(Path(folder)) if "loss" in record]
    if len(steps) < 2:
        die("two steps are needed at least. Raise --steps and phases.1.steps")
    return Run(ranks, steps)


def verdict(run: Run, base: Run) -> str:
    text = f"{run.ranks} ranks are {run.speed / base.speed:.2f} times as fast as {base.ranks}."
    if run.efficiency(base) >= 0.9:
        return text
    worst = max(PARTS, key=lambda part: run.seconds(part) - base.seconds(part) * base.ranks / run.ranks)
    return f"{text} Most is lost because {REMEDIES[worst]}."


def plot(runs: list[Run], path: Path) -> None:
    figure, (speed, efficiency, split) = import_pyplot().subplots(1, 3, figsize=(13, 4), layout="constrained")
    names, base = [str(run.ranks) for run in runs], runs[0]
    speed.bar(names, [run.speed for run in runs], label="measured")
    speed.plot(names, [base.speed * run.ranks / base.ranks for run in runs], "ko", label="perfect scaling")
    efficiency.bar(names, [100 * run.efficiency(base) for run in runs])
    for index, part in enumerate(PARTS):
        below = [100 * sum(map(run.share, PARTS[:index])) for run in runs]
        split.bar(names, [100 * run.share(part) for run in runs], bottom=below, label=part)
    for axes, label in ((speed, "sequences/s"), (efficiency, "efficiency, %"), (split, "share of a step, %")):
        axes.set(xlabel="ranks", ylabel=label)
    speed.legend()
    split.legend(loc="lower left")
    save_figure(figure, path)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Example: %(prog)s configs/bert-base.yaml --ranks 1 2 4"
    )
    parser.add_argument("config", nargs="+", metavar="CONFIG [KEY=VALUE]")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2], help="default 1 2")
    parser.add_argument("--steps", type=int, default=6, help="of each run; default 6")
    parser.add_argument("--launcher", default="mpiexec -np {} --bind-to none", help="default '%(default)s'")
    parser.add_argument("--output", type=Path, default=Path("scaling.png"), help="default scaling.png")
    arguments = parser.parse_intermixed_args()
    # Before the runs, which may be long.
    require_room_for_figure(arguments.output)
    import_pyplot()

    print(f"{'ranks':>5}{'sequences/s':>13}{'efficiency':>12}", *(f"{part:>14}" for part in PARTS), " loss differs by")
    runs = []
    for ranks in sorted(set(arguments.ranks)):
        runs.append(run := measure(arguments, ranks))
        row = [
            f"{ranks:5}{run.speed:13.2f}{run.efficiency(runs[0]):12.0%}",
            *(f"{run.share(part):14.0%}" for part in PARTS),
        ]
        print(*row, f"{run.loss_difference(runs[0]):16.1e}", flush=True)
    for run in runs[1:]:
        print(verdict(run, runs[0]))
    agree = all(run.loss_difference(runs[0]) <= LOSS_BOUND for run in runs)
    print(
        "The losses agree."
        if agree
        else "THE LOSSES DIFFER. Unless attention is cudnn, run bert_doctor on these ranks."
    )
    plot(runs, arguments.output)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
