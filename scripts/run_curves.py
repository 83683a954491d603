"""A run's metrics as curves over steps, tokens or hours."""

import math
import re
from array import array
from collections import defaultdict
from pathlib import Path
from typing import Any

from run_records import MetricsReader, die, metrics_file, note, step_seconds

STEP_KEYS = ("loss", "sequences_per_second", "tokens_per_second")
# The field that has an axis' values, and what stands in for it in a run of an earlier release.
COUNTERS = {"tokens": "tokens_seen", "hours": "elapsed_seconds"}
STAND_INS = {
    "tokens": "its tokens are summed from each step's",
    "hours": "its hours are summed from the steps' own seconds, without start-up and evaluations",
}


class Curves:
    """Holds only the numbers that are drawn, since a run may have millions of steps."""

    def __init__(self, run: Path, axis: str) -> None:
        self.path = metrics_file(run)
        self.values: dict[tuple[int, str], array[float]] = defaultdict(lambda: array("d"))
        self.places: dict[tuple[int, str], array[float]] = defaultdict(lambda: array("d"))
        self.starts: dict[int, float] = defaultdict(float)  # what is added to each phase's places
        if not self.read(axis, COUNTERS.get(axis, "step")):
            note(f"{run} was begun by a release that wrote no {COUNTERS[axis]}, so {STAND_INS[axis]}")
            self.read(axis, None)
        self.phases = sorted(phase for phase, key in self.values if key == "loss")
        if not self.phases:
            die(f"{run} has no steps yet")
        self.keys = {key for _, key in self.values}
        self.sets = sorted(match[1] for key in self.keys if (match := re.fullmatch("eval_(.+)_mlm_accuracy", key)))

    def read(self, axis: str, counter: str | None) -> bool:
        """Returns False if a step lacks the counter. With none, it sums the steps' own tokens or seconds."""
        self.values.clear()
        self.places.clear()
        sums: dict[int, float] = defaultdict(float)
        reached = 0.0  # an evaluation stands where the step before it ended
        for record in MetricsReader(self.path).read():
            phase, is_step = int(record["phase"]), "loss" in record
            if counter and counter in record:
                reached = self.number(record, counter)
            elif counter and is_step:
                return False
            elif is_step:
                sums[phase] += self.number(record, "tokens") if axis == "tokens" else step_seconds(record)
            place = reached if counter else sums[phase]
            for key in STEP_KEYS if "loss" in record else [key for key in record if key.startswith("eval_")]:
                if key in record:
                    self.values[phase, key].append(math.nan if record[key] is None else self.number(record, key))
                    self.places[phase, key].append(place)
        self.starts.update({phase: sum(sums[other] for other in sums if other < phase) for phase in sums})
        return True

    def number(self, record: dict[str, Any], key: str) -> float:
        if not isinstance(record.get(key), float | int):
            die(
                f"{self.path} has no number for {key} at phase {record['phase']} step {record['step']}. "
                "Give the metrics.jsonl that a run wrote"
            )
        return float(record[key])

    def curve(self, phase: int, key: str) -> tuple[list[float], list[float]]:
        """Places and values, which are empty where the phase lacks the key. Hours are given as seconds."""
        start = self.starts[phase]
        return [start + place for place in self.places.get((phase, key), ())], list(self.values.get((phase, key), ()))
