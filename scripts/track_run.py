#!/usr/bin/env python3
"""Sends a run's settings, curves and state to MLflow or Weights & Biases, while it trains or afterwards.

It only reads the run's folder, so it can run on any host that sees that folder. Called again, it sends what is new.
--follow ends at once if the run has already ended, so start it after a resubmitted job has begun. A job that is killed
outright leaves the state `running`. W&B shows a running or paused run as preempted once this script has ended.
"""

import argparse
import contextlib
import fcntl
import hashlib
import importlib
import importlib.util
import math
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from run_folder import Description, Point, RunFolder, Status, as_text
from run_records import die, note

INTERRUPTED = 130


class Tracker(Protocol):
    """One run in a tracker."""

    @property
    def place(self) -> str: ...

    def history(self, key: str) -> Iterator[tuple[int, float]]:
        """The steps and values that it had for this key before this call."""

    def describe(self, description: Description) -> None: ...

    def add(self, point: Point) -> None: ...

    def report(self, status: Status) -> None:
        """Follows each round that had anything new."""

    def close(self) -> None: ...


class Sender:
    """Passes on the points that the tracker lacks. Timings do not count, since a step that is done again has others."""

    def __init__(self, tracker: Tracker, every: int) -> None:
        self.tracker, self.every = tracker, every
        self.held: dict[str, set[tuple[int, float | None]]] = {}
        self.steps: set[int] = set()
        self.sent = 0

    def held_of(self, key: str) -> set[tuple[int, float | None]]:
        if key not in self.held:
            self.held[key] = {(step, None if math.isnan(value) else value) for step, value in self.tracker.history(key)}
            if key == "train/loss":
                self.steps = {step for step, _ in self.held[key]}
        return self.held[key]

    def send(self, points: Iterator[Point]) -> bool:
        """Returns whether any was new."""
        before, changed = self.sent, []
        for point in points:
            value = point.values[point.witness]
            mark = (point.step, None if math.isnan(value) else value)
            if (point.is_step and point.step % self.every) or mark in self.held_of(point.witness):
                continue
            self.tracker.add(point)
            self.held[point.witness].add(mark)
            self.sent += 1
            if point.is_step:
                changed += [point.step] if point.step in self.steps else []
                self.steps.add(point.step)
        if changed:
            note(
                f"steps {min(changed)} to {max(changed)} were done again with other results. "
                "A tracker cannot drop points, so it has both"
            )
        return self.sent > before


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bert_pretrain" / "tracking"


def require_client(arguments: argparse.Namespace) -> None:
    packages = {"wandb": "wandb"} if arguments.wandb else {"mlflow": "mlflow-skinny"}
    if (arguments.mlflow or "").startswith(("sqlite", "postgresql", "mysql", "mssql")):
        packages |= {"sqlalchemy": "sqlalchemy", "alembic": "alembic"}
    # A folder that W&B made may pass for a package with no origin.
    specs = {package: importlib.util.find_spec(module) for module, package in packages.items()}
    missing = " ".join(package for package, spec in specs.items() if not (spec and spec.origin))
    if missing:
        die(f"the tracker's client is missing. In a virtual environment, run: pip install {missing}")


@contextlib.contextmanager
def sole_sender(*names: str | None) -> Iterator[None]:
    """Two calls at once would each send what the tracker lacked when they began."""
    path = cache_folder() / f"{hashlib.sha256(ascii(names).encode()).hexdigest()[:16]}.lock"
    with contextlib.ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(path.open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            die("another track_run.py is sending this run to the same place. Let it go on, or end it first")
        except OSError as error:
            die(f"{path} cannot be made and locked ({error.strerror}). Set XDG_CACHE_HOME to another folder")
        yield


@contextlib.contextmanager
def opened(arguments: argparse.Namespace, description: Description) -> Iterator[Tracker]:
    # Each imports its client, and a user has need of only one.
    module = importlib.import_module("track_wandb" if arguments.wandb else "track_mlflow")
    with sole_sender(arguments.wandb, arguments.mlflow, arguments.experiment, description.id):
        try:
            if arguments.wandb:
                tracker = module.WandbRun(arguments.wandb, arguments.name, description, cache_folder())
            else:
                tracker = module.MlflowRun(arguments.mlflow, arguments.experiment, arguments.name, description)
            try:
                yield tracker
            finally:
                tracker.close()
        except (*module.FAULTS, OSError) as error:
            flag = "--wandb, W&B's variables and its login" if arguments.wandb else "--mlflow and the store"
            die(f"{str(error).strip().rstrip('.')}. Check {flag}. The same command then sends what is still missing")


def has_ended(status: Status, patience: float) -> bool:
    """A job chain goes on after any failure but bad input, and its next job may wait long in the queue."""
    if status.state == "failed":
        return status.cause == "input" or time.time() - status.time >= 3600 * patience
    return status.state in ("finished", "diverged")


def wait_for_records(run: RunFolder, arguments: argparse.Namespace) -> Description:
    is_first = True
    while True:
        status = run.status()
        description = run.description()
        if description:
            return description
        if has_ended(status, arguments.patience):
            die(f"{run.folder} has no steps to send, and its state is {status.state}. See its status.json")
        if not arguments.follow:
            die(f"{run.folder} has no steps yet. Give a run's output_dir, or wait for them with --follow")
        if is_first:
            print(f"Waiting for the first step in {as_text(str(run.folder))}", flush=True)
        is_first = False
        time.sleep(arguments.interval)


def track(run: RunFolder, first: Description, sender: Sender, arguments: argparse.Namespace) -> bool:
    """Returns False if another run has taken over the folder."""
    described, reported = None, None
    while True:
        status = run.status()  # before the records, so that a run that has ended has no more of them
        description = run.description()
        if description is None and (not arguments.follow or has_ended(status, arguments.patience)):
            return True
        if description and description.id != first.id:
            if reported and reported.state != "failed":
                sender.tracker.report(Status("failed", "", "another run took over its folder", time.time()))
            return False
        if description:
            if description != described:
                sender.tracker.describe(description)
            if sender.send(run.new_points()) or status != reported:
                sender.tracker.report(status)
            if not reported or status.state != reported.state:
                print(f"The run's state is {status.state}{status.reason and ': '}{status.reason}", flush=True)
            described, reported = description, status
            if not arguments.follow or has_ended(status, arguments.patience):
                return True
        time.sleep(arguments.interval)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Example: %(prog)s runs/bert-tiny --mlflow sqlite:///mlflow.db --follow"
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="its output_dir")
    trackers = parser.add_mutually_exclusive_group(required=True)
    trackers.add_argument("--mlflow", metavar="URI", help="a tracking server's address, or sqlite:///FILE")
    trackers.add_argument("--wandb", metavar="PROJECT", help="W&B's own variables hold, such as WANDB_MODE=offline")
    parser.add_argument("--experiment", metavar="NAME", help="MLflow's; default bert_pretrain")
    parser.add_argument("--name", help="the run's in the tracker; default its folder's")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="sends each Nth step, and all evaluations")
    parser.add_argument("--follow", action="store_true", help="goes on until the run has ended")
    parser.add_argument("--interval", type=float, default=10, metavar="SECONDS", help="between looks; default 10")
    parser.add_argument(
        "--patience", type=float, default=24, metavar="HOURS", help="for the next job after a failure; default 24"
    )
    arguments = parser.parse_args()
    if not (arguments.mlflow or arguments.wandb):
        parser.error("the URI or project is empty. Give one, as in --mlflow sqlite:///mlflow.db or --wandb bert")
    if arguments.wandb and arguments.experiment is not None:
        parser.error("--experiment is for MLflow. In W&B, the project holds the runs")
    if arguments.every < 1:
        parser.error("--every must be 1 or more")
    if not 0 < arguments.interval <= 86400:
        parser.error("--interval must be above 0 seconds, and a day at most")
    if not arguments.patience >= 0:
        parser.error("--patience must be 0 hours or more")
    arguments.experiment = arguments.experiment or "bert_pretrain"
    if arguments.run.name == "metrics.jsonl":
        arguments.run = arguments.run.parent
    if os.path.isfile(arguments.run):
        parser.error(f"{arguments.run} is a file. Give a run's output_dir")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    require_client(arguments)
    is_done = was_interrupted = False
    while not is_done:
        run = RunFolder(arguments.run)
        description = wait_for_records(run, arguments)
        with opened(arguments, description) as tracker:
            sender = Sender(tracker, arguments.every)
            try:
                is_done = track(run, description, sender, arguments)
            except KeyboardInterrupt:  # the usual end of --follow, which should also say where the run went
                is_done = was_interrupted = True
        print(f"Sent {sender.sent} new records to {tracker.place}", flush=True)
    if was_interrupted:
        raise KeyboardInterrupt


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        print("Interrupted. The same command sends what is still missing")
        sys.exit(INTERRUPTED)
