"""Keeps a run in MLflow. The store itself is asked what it has, so there is no state here."""

import hashlib
import logging
import re
import time
from collections.abc import Iterator

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils import validation as limits
from run_folder import Description, Point, Status, as_text, as_value
from run_records import note

FAULTS = (MlflowException,)
ID_TAG = "bert_pretrain.id"
STATUSES = {
    "running": "RUNNING",
    "paused": "SCHEDULED",
    "finished": "FINISHED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


def allowed_key(key: str) -> str:
    """A key that has to change gets a digest, so that no two become one."""
    is_allowed = limits.validate_param_and_metric_name(key) and not limits.path_not_unique(key)
    if is_allowed and len(key) <= limits.MAX_ENTITY_KEY_LENGTH:
        return key
    digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:8]
    start = re.sub(r"[^\w./-]|(?<!\w)[./]", "_", key)[: limits.MAX_ENTITY_KEY_LENGTH - len(digest) - 1]
    return f"{start}-{digest}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


class MlflowRun:
    def __init__(self, uri: str, experiment_name: str, name: str | None, description: Description) -> None:
        logging.getLogger("mlflow").setLevel(logging.WARNING)
        try:
            self.client = MlflowClient(uri)
        except Exception as error:  # only later calls wrap those of SQLAlchemy, Alembic and the database's driver
            reason = str(error).partition("\n")[0]
            raise MlflowException(f"MLflow cannot open the store: {reason}") from error
        experiment = self.client.get_experiment_by_name(experiment_name)
        if experiment and experiment.lifecycle_stage != "active":
            raise MlflowException(f"the experiment {experiment_name} is deleted. Restore it, or use --experiment")
        experiment_id = experiment.experiment_id if experiment else self.client.create_experiment(experiment_name)
        found = self.client.search_runs([experiment_id], f"tags.`{ID_TAG}` = '{description.id}'", max_results=1)
        if found:
            run = found[0]
            if name and name != run.info.run_name:
                self.client.update_run(run.info.run_id, name=name)
        else:
            start = round(1000 * (description.start or time.time()))
            run = self.client.create_run(experiment_id, start, {ID_TAG: description.id}, name or description.name)
        self.id = run.info.run_id
        self.start = run.info.start_time
        self.end = max([self.start, run.info.end_time or 0])
        self.status = run.info.status
        self.params, self.tags = dict(run.data.params), dict(run.data.tags)
        self.batch: list[Metric] = []
        self.place = f"the MLflow run {self.id}, in the experiment {experiment_name}"

    def history(self, key: str) -> Iterator[tuple[int, float]]:
        for metric in self.client.get_metric_history(self.id, allowed_key(key)):
            self.end = max(self.end, metric.timestamp)
            yield metric.step, metric.value

    def describe(self, description: Description) -> None:
        """A param cannot change, so a setting that does gets the tag latest.KEY."""
        params, tags = {}, {f"bert_pretrain.{key}": text for key, text in description.facts.items()}
        changed = []
        for name, value in description.settings.items():
            key, tag = allowed_key(name), allowed_key(f"latest.{name}")
            text = shortened(as_text(value), limits.MAX_PARAM_VAL_LENGTH)
            known = self.tags.get(tag, self.params.get(key))
            if known is None:
                params[key] = text
            elif known != text and as_value(known) != as_value(text):
                tags[tag] = text
                changed.append(name)
        self.client.log_batch(self.id, params=[Param(*item) for item in params.items()], synchronous=True)
        self.params |= params
        self.set_tags(tags)
        if changed:
            note(f"MLflow's params cannot change, so tags under latest. have the new {', '.join(changed)}")

    def set_tags(self, tags: dict[str, str]) -> None:
        tags = {allowed_key(key): shortened(text, limits.MAX_TAG_VAL_LENGTH) for key, text in tags.items()}
        new = [RunTag(key, text) for key, text in tags.items() if self.tags.get(key) != text]
        self.client.log_batch(self.id, tags=new, synchronous=True)
        self.tags |= tags

    def add(self, point: Point) -> None:
        """The client splits a batch at MLflow's limits, and a kill may come between the parts.

        So the witness goes last. The store drops what is then sent again, since it has the same time too.
        """
        stamp = round(self.start + 1000 * point.step_seconds if point.time is None else 1000 * point.time)
        self.end = max(self.end, stamp)
        # An evaluation has its step's place on the axis, where the counters have a value already.
        prefix = "" if point.is_step else "eval/"
        values = {prefix + key: value for key, value in point.counters.items()} | dict(reversed(point.values.items()))
        if len(self.batch) + len(values) > limits.MAX_METRICS_PER_BATCH:
            self.flush()
        self.batch += [Metric(allowed_key(key), value, stamp, point.step) for key, value in values.items()]

    def flush(self) -> None:
        self.client.log_batch(self.id, self.batch, synchronous=True)
        self.batch = []

    def report(self, status: Status) -> None:
        self.flush()
        self.set_tags({f"bert_pretrain.{key}": getattr(status, key) for key in ("state", "cause", "reason")})
        wanted = STATUSES[status.state]
        if wanted in ("FINISHED", "FAILED"):
            if wanted != self.status or self.client.get_run(self.id).info.end_time != self.end:
                self.client.set_terminated(self.id, wanted, self.end)
        elif wanted != self.status:
            self.client.update_run(self.id, wanted)
        self.status = wanted

    def close(self) -> None:
        self.flush()
