#!/usr/bin/env python3
"""Fine-tunes each model on each task with several learning rates and seeds, and prints the scores' mean and spread.

A task is a config of bert_finetune. Its score is the one that its best_by names, or else the usual one for such a task.
The same command goes on where it was stopped, and more seeds or rates add only the missing runs.
"""

import argparse
import glob
import hashlib
import json
import math
import os
import shlex
import shutil
import signal
import statistics
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from run_records import die, find_program, note

USUAL_SCORES = {
    "squad": ["f1"],
    "classification": ["accuracy", "spearmanr"],  # labels with fractions make it a regression
    "regression": ["spearmanr"],
    "multi_label": ["f1_micro"],
    "token_classification": ["f1", "accuracy"],
}


@dataclass
class Trial:
    """One model on one task at one rate."""

    task: str
    model: str
    learning_rate: float
    settings: list[str]
    config: dict[str, Any]
    fingerprint: str
    score: str = ""
    by_seed: dict[int, float | None] = field(default_factory=dict)  # None if the run diverged
    runs: list[str] = field(default_factory=list)

    @property
    def values(self) -> list[float]:
        return [value for value in self.by_seed.values() if value is not None]

    def merit(self) -> tuple[int, float]:
        """A rate at which a seed diverged loses to any at which fewer did."""
        mean = statistics.mean(self.values or [0.0])
        return len(self.values), -mean if self.score == "mse" else mean

    def summary(self) -> dict[str, Any]:
        described = {
            name: getattr(self, name) for name in ("task", "model", "learning_rate", "score", "by_seed", "runs")
        }
        mean = statistics.mean(self.values) if self.values else None
        return described | {"mean": mean, "deviation": statistics.stdev(self.values) if len(self.values) > 1 else None}

    def describe(self) -> str:
        figures = [self.summary()[name] for name in ("mean", "deviation")]
        parts = [" +- ".join(f"{figure:.4f}" for figure in figures if figure is not None)]
        if lost := len(self.by_seed) - len(self.values):
            parts.append(f"({lost} of {len(self.by_seed)} diverged)")
        return " ".join(filter(None, parts))


def quoted(key: str, path: str | Path) -> str:
    """An override is YAML, in which a bare path may mean something else."""
    return f"{key}={json.dumps(str(path), ensure_ascii=False)}"


def ask_program(*words: str) -> str:
    try:
        result = subprocess.run([find_program("bert_finetune"), *words], capture_output=True, text=True)
    except OSError as error:
        die(f"bert_finetune cannot be run ({error.strerror}). Run scripts/build.sh, or put it on PATH")
    if result.returncode != 0:
        die(f"bert_finetune refused {shlex.join(words)}:\n{result.stderr.strip()}")
    return result.stdout


def plan_trials(arguments: argparse.Namespace) -> list[Trial]:
    """Every task is checked with every model first, so that a slip does not show only after hours."""
    trials = []
    for task in arguments.tasks:
        for model in arguments.models:
            settings = [task, *arguments.set, quoted("init_from", model)]
            # No run has this folder, so the task's own output_dir has no say.
            unused = quoted("output_dir", arguments.output / "dry-run")
            config = json.loads(ask_program(*settings, unused, "--print-config"))
            if not config.get("eval_data"):
                die(f"{task} has no eval_data, so there is nothing to compare. Add it")
            if config.get("tokenizer") and len(arguments.models) > 1:
                die(f"{task} sets tokenizer, but each model needs its own. Remove that key")
            ask_program(*settings, unused, "--dry-run")
            settings[-1] = quoted("init_from", config["init_from"])  # a link such as checkpoints/latest may move
            stamp = fingerprint(config, arguments.output)
            for rate in arguments.rates or [config["learning_rate"]]:
                trials.append(Trial(task, model, rate, [*settings, f"learning_rate={rate!r}"], config, stamp))
    return trials


def files_at(path: Path, seen: set[Path]) -> list[Path]:
    """Through links too, but not into a folder that has been seen."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    if path.resolve() in seen:
        return []
    seen.add(path.resolve())
    return [file for entry in sorted(path.iterdir()) for file in files_at(entry, seen)]


def fingerprint(config: dict[str, Any], output: Path) -> str:
    """Of the settings and of the files that they name, so that no result outlives its model or its data."""
    files = []
    for key in ("init_from", "train_data", "eval_data"):
        patterns = config.get(key, [])
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern)
            if not matches:
                die(f"{key} is {pattern}, and this script finds no file there. List the files, without braces")
            files += [file for match in matches for file in files_at(Path(match), {output.resolve()})]
    stamps = sorted((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)
    settings = {key: value for key, value in config.items() if key not in ("seed", "learning_rate", "output_dir")}
    return hashlib.sha256(json.dumps([settings, stamps], sort_keys=True).encode()).hexdigest()[:8]


def state_of(folder: Path) -> str:
    status = folder / "status.json"
    return str(json.loads(status.read_text())["state"]) if status.exists() else "new"


def train(trial: Trial, seed: int, folder: Path, arguments: argparse.Namespace) -> None:
    command = [*arguments.launcher, find_program("bert_finetune"), *trial.settings]
    command += [f"seed={seed}", quoted("output_dir", folder)]
    log = folder.parent / f"{folder.name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a") as output:
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        except OSError as error:
            die(f"{command[0]} cannot be run ({error.strerror}). Name another with --launcher")
    # Ctrl-C reaches the run too, which then needs time to save its last step.
    earlier_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    process.wait()
    signal.signal(signal.SIGINT, earlier_handler)
    if fingerprint(trial.config, arguments.output) != trial.fingerprint:
        shutil.rmtree(folder, ignore_errors=True)
        die(f"{trial.model} or the data of {trial.task} changed during the comparison. Give a copy that stays as it is")
    # Launchers change exit statuses, so the run's own record decides.
    if state_of(folder) not in ("finished", "diverged"):
        last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-8:])
        die(f"a run did not finish. The same command goes on with it. Its log, {log}, ends:\n{last_lines}")


def run_seed(trial: Trial, seed: int, arguments: argparse.Namespace) -> None:
    name = f"{Path(trial.task).stem}-{Path(trial.config['init_from']).name}-{trial.fingerprint}"
    folder = arguments.output / name / f"rate-{trial.learning_rate!r}-seed-{seed}"
    if state_of(folder) not in ("finished", "diverged"):
        train(trial, seed, folder, arguments)
        for weights in [] if arguments.keep_models else ["checkpoints", "model"]:
            shutil.rmtree(folder / weights, ignore_errors=True)
    elif arguments.keep_models and state_of(folder) == "finished" and not (folder / "model").exists():
        note(f"{folder} was finished without --keep-models. For its model, remove that folder and run this again")
    trial.runs.append(str(folder))
    trial.by_seed[seed] = None
    if state_of(folder) == "finished":
        results = json.loads((folder / "results.json").read_text())
        wanted = [results["best_by"]] if "best_by" in results else USUAL_SCORES[trial.config["task"]]
        trial.score = next((name for name in wanted if name in results), "")
        if not trial.score:
            die(f"{trial.task} gave no score. Give it eval_data that has labels")
        trial.by_seed[seed] = results[trial.score]
    outcome = "diverged" if trial.by_seed[seed] is None else f"{trial.score} {trial.by_seed[seed]:.4f}"
    print(f"{trial.task}, {trial.model}, rate {trial.learning_rate:g}, seed {seed}: {outcome}", flush=True)


def print_table(title: str, trials: list[Trial]) -> None:
    rows = [["task", "model", "rate", "score", "mean +- deviation"]]
    rows += [[each.task, each.model, f"{each.learning_rate:g}", each.score, each.describe()] for each in trials]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}")
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL", help="checkpoints, or Hugging Face folders")
    parser.add_argument("--tasks", nargs="+", required=True, metavar="CONFIG", help="configs of bert_finetune")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3], help="by default 1 2 3")
    parser.add_argument("--rates", nargs="+", type=float, default=[], help="learning rates; by default each task's own")
    parser.add_argument(
        "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="overrides for every run"
    )
    parser.add_argument(
        "--launcher", type=shlex.split, default=[], help="what starts each run, such as 'mpiexec -np 4'"
    )
    parser.add_argument("--output", type=Path, default=Path("runs/compare"), help="by default runs/compare")
    parser.add_argument("--keep-models", action="store_true", help="keep each run's checkpoints and model")
    arguments = parser.parse_args()
    for name in ("models", "tasks", "seeds", "rates"):
        if len(set(getattr(arguments, name))) < len(getattr(arguments, name)):
            parser.error(f"one of the {name} is given twice")
    if not all(math.isfinite(rate) and rate > 0 for rate in arguments.rates) or min(arguments.seeds) < 0:
        parser.error("a rate must be above 0, and a seed may not be negative")
    for key in (setting.partition("=")[0] for setting in arguments.set):
        if key in ("init_from", "seed", "output_dir") or (key == "learning_rate" and arguments.rates):
            parser.error(f"--set names {key}, which this script sets for each run. Use its own option")
    return arguments


def main() -> None:
    arguments = read_arguments()
    summary = arguments.output / "summary.json"
    if summary.exists() and b'"is_best_rate"' not in summary.read_bytes():
        die(f"{summary} was not written by this script. Move it, or choose another --output")
    trials = plan_trials(arguments)
    for trial in trials:
        for seed in arguments.seeds:
            run_seed(trial, seed, arguments)
    best = [
        max((trial for trial in trials if (trial.task, trial.model) == (task, model)), key=Trial.merit)
        for task in arguments.tasks
        for model in arguments.models
    ]
    seeds = f"{len(arguments.seeds)} seed{'s' * (len(arguments.seeds) > 1)}"
    print_table(f"Over {seeds}:", trials)
    if len(best) < len(trials):
        print_table("At each model's best rate:", best)
    summary.write_text(
        json.dumps([trial.summary() | {"is_best_rate": trial in best} for trial in trials], indent=2) + "\n"
    )
    print(f"\nThe scores of every run are in {summary}.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        die("interrupted. The same command goes on from here")
    except OSError as error:
        die(str(error))
