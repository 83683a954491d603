"""What a run's folder has for a tracker: its identity, settings, state and points. Nothing here writes to it."""

import hashlib
import json
import math
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from run_records import MetricsReader, Record, die, step_seconds

STATES = ("running", "paused", "finished", "diverged", "failed")
COUNTERS = ("tokens_seen", "elapsed_seconds")
LAUNCH_FACTS = ("version", "commit", "directory", "ranks", "hosts", "device", "precision")


@dataclass(frozen=True)
class Status:
    state: str
    cause: str
    reason: str
    time: float


@dataclass(frozen=True)
class Description:
    id: str
    name: str
    start: float | None  # in Unix seconds
    settings: dict[str, Any]
    facts: dict[str, str]


@dataclass(frozen=True)
class Point:
    """A step or an evaluation. Its values go under train/ or eval/, as in TensorBoard."""

    step: int  # over all phases
    values: dict[str, float]  # of which the first shows whether a tracker has the point
    counters: dict[str, float]  # where in the run it is
    time: float | None  # in Unix seconds
    step_seconds: float  # up to here, for a record that has no time

    @property
    def witness(self) -> str:
        return next(iter(self.values))

    @property
    def is_step(self) -> bool:
        return self.witness == "train/loss"


def read_object(path: Path) -> dict[str, Any] | None:
    """None if there is no such file."""
    try:
        value = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        die(f"{path} cannot be read ({error.strerror}). Ask the run's owner for access")
    except ValueError as error:
        die(f"{path} is not JSON ({error}). Restore the file that the run wrote")
    if not isinstance(value, dict):
        die(f"{path} is not a JSON object. Restore the file that the run wrote")
    return value


def flattened(value: Any, name: str, separator: str) -> Iterator[tuple[str, Any]]:
    """The items of a list of objects count from 1, as in an override."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flattened(item, f"{name}{separator}{key}" if name else key, separator)
    else:
        yield name, value


def as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # a path may have bytes that are not UTF-8


def as_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def numbers_in(record: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """The programs write null for a number that is not finite."""
    for key, value in flattened(record, "", "/"):
        if value is None or isinstance(value, float | int):
            yield key, float(value) if value is not None and math.isfinite(value) else math.nan


class RunFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.metrics = folder / "metrics.jsonl"
        self.reader = MetricsReader(self.metrics)
        self.forget_steps()

    def forget_steps(self) -> None:
        self.last_steps: dict[int, int] = {}
        self.seconds = 0.0
        self.last_clocks: dict[str, float] = {}  # an evaluation stands where the step before it ended

    def status(self) -> Status:
        path = self.folder / "status.json"
        status = read_object(path)
        if status is None:
            return Status("running", "", "", 0)
        if status.get("state") not in STATES:
            die(f"{path} has no state that a run writes ({', '.join(STATES)}). Give a run's output_dir")
        cause, reason = (as_text(status.get(key, "")) for key in ("cause", "reason"))
        return Status(status["state"], cause, reason, path.stat().st_mtime)

    def description(self) -> Description | None:
        """None until the run has a record."""
        first = None if self.is_absent() else self.first_record()
        if first is None:
            return None
        name = as_text(Path(os.path.abspath(self.folder)).name)
        facts = {"folder": as_text(os.path.abspath(self.folder))}
        # No two runs have the same timings, so this serves as the id of a run that was begun without one.
        digest = hashlib.sha256(json.dumps(first, sort_keys=True).encode()).hexdigest()[:16]
        start = dict(numbers_in(first)).get("unix_seconds")
        path = self.folder / "run.json"
        run = read_object(path)
        if run is None:
            return Description(digest, name, start, self.recipe(), facts)
        try:
            launches, parent = run["launches"], run.get("branched_from")
            newest = launches[-1]
            launched = datetime.fromisoformat(launches[0]["time"].replace("Z", "+00:00")).timestamp()
            facts |= {key: as_text(newest[key]) for key in LAUNCH_FACTS if newest.get(key) is not None}
            facts |= {"command": as_text(shlex.join(newest["command"])), "launches": str(len(launches))}
            facts |= {key: as_text(value) for key, value in flattened(parent or {}, "branched_from", ".")}
            settings = dict(flattened(dict(newest["config"]), "", "."))
            if not re.fullmatch("[0-9a-f]{16}", run["id"]):
                raise ValueError("its id is not 16 hex digits")
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            die(f"{path} is not as a run writes it ({error!r}). Restore it, or give a run's output_dir")
        if start is None and "loss" in first:
            # It keeps the id that it may have been sent under. A branch has its parent's first record.
            return Description(run["id"] if parent else digest, name, None, settings, facts)
        if start is not None and start < launched:
            return None  # the records are of the folder's earlier run, and are about to go
        return Description(run["id"], name, launched, settings, facts)

    def first_record(self) -> Record | None:
        """The first step, which has a time. An evaluation will do for a run that has stopped without any step."""
        has_stopped = self.status().state != "running"
        first = None
        for record in MetricsReader(self.metrics).read():
            if "loss" in record:
                return record
            first = first or record
        return first if has_stopped else None

    def is_absent(self) -> bool:
        try:
            self.metrics.stat()
        except OSError as error:
            return isinstance(error, FileNotFoundError)  # the reader tells of any other fault
        return False

    def recipe(self) -> dict[str, Any]:
        """The settings of a run that has no run.json, from each phase's newest checkpoint."""
        found = []
        for path in self.folder.glob("checkpoints/phase-*/global_step_*/trainer_state.json"):
            match = re.fullmatch(r"phase-(\d+)/global_step_(\d+)", "/".join(path.parts[-3:-1]))
            if match:
                found.append((int(match[1]), int(match[2]), path))
        settings = {}
        for phase, path in {phase: path for phase, _, path in sorted(found)}.items():
            recipe = (read_object(path) or {}).get("recipe", {})
            for key, value in flattened(recipe, "", "."):
                is_digest = key == "tokenizer"  # which may read as a number
                settings[re.sub(r"^phase\.", f"phases.{phase}.", key)] = (
                    value if is_digest else as_value(as_text(value))
                )
        return settings

    def new_points(self) -> Iterator[Point]:
        """Those since the last call, or all of them if a resume has cut the file back."""
        for record in self.reader.read(self.forget_steps):
            phase, step = int(record["phase"]), int(record["step"])
            numbers = dict(numbers_in(record))
            clocks = {key: numbers.pop(key) for key in ("unix_seconds", *COUNTERS) if key in numbers}
            counters = {"phase": numbers.pop("phase"), "phase_step": numbers.pop("step")}
            if "loss" in numbers:
                self.last_clocks = clocks
                values = {"train/loss": numbers["loss"]} | {f"train/{key}": value for key, value in numbers.items()}
                self.seconds += step_seconds(record)
            else:
                values = {f"eval/{key.removeprefix('eval_')}": value for key, value in numbers.items()}
            counters |= self.last_clocks
            time = counters.pop("unix_seconds", math.nan)
            self.last_steps[phase] = step
            earlier = sum(last for other, last in self.last_steps.items() if other < phase)
            if values:
                yield Point(earlier + step, values, counters, time if time >= 0 else None, self.seconds)
