"""scripts/track_run.py, against a local MLflow store and W&B's offline mode."""

import contextlib
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from jobs import ENVIRONMENT, ROOT, Job, contents, run_command

SCRIPT = ROOT / "scripts/track_run.py"
NO_NETWORK = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}
FOLDERS = ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"]
FOLDERS += [f"WANDB_{name}DIR" for name in ("", "CACHE_", "CONFIG_", "DATA_")]
START = 1_800_000_000  # 2027-01-15T08:00:00Z

Curves = dict[str, list[tuple[int, float]]]


class Tracker:
    """Calls the script, with all that the clients write in one folder."""

    flags: list[str]

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.variables = NO_NETWORK | dict.fromkeys(FOLDERS, str(folder))
        folder.mkdir()

    def send(self, run: Path, *arguments: object, status: int = 0, cwd: Path | None = None) -> str:
        command = [sys.executable, SCRIPT, run, *self.flags, *arguments]
        return str(run_command(command, status, self.variables, cwd or self.folder))

    @contextlib.contextmanager
    def sending(self, run: Path, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        command = [sys.executable, str(SCRIPT), str(run), *self.flags, "--interval=0.02", *arguments]
        streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=ENVIRONMENT | self.variables, cwd=self.folder, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    def curves(self) -> Curves:
        raise NotImplementedError

    def state(self) -> str:
        raise NotImplementedError


class Mlflow(Tracker):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.flags = ["--mlflow", f"sqlite:///{folder}/mlflow.db"]

    def client(self) -> Any:
        from mlflow import MlflowClient

        return MlflowClient(self.flags[1])

    def runs(self, experiment: str = "bert_pretrain") -> list[Any]:
        found = self.client().get_experiment_by_name(experiment)
        return list(self.client().search_runs([found.experiment_id])) if found else []

    def curves(self) -> Curves:
        (run,) = self.runs()
        histories = {key: self.client().get_metric_history(run.info.run_id, key) for key in run.data.metrics}
        return {key: sorted((point.step, point.value) for point in history) for key, history in histories.items()}

    def state(self) -> str:
        (run,) = self.runs()
        return str(run.info.status)


class Wandb(Tracker):
    flags = ["--wandb", "berts"]

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("**/offline-run-*/*.wandb"), key=os.path.getmtime)

    def records(self, kind: str) -> list[Any]:
        from track_wandb import records_of

        return [getattr(record, kind) for path in self.files() for record in records_of(path) if record.HasField(kind)]

    def values(self, kind: str, field: str = "update") -> list[dict[str, Any]]:
        groups = [getattr(record, field) for record in self.records(kind)]
        return [{item.key or item.nested_key[0]: json.loads(item.value_json) for item in group} for group in groups]

    def curves(self) -> Curves:
        assert len({(run.project, run.run_id) for run in self.records("run")}) == 1
        rows = self.values("history", "item")
        assert [row["_step"] for row in rows] == list(range(len(rows)))  # W&B drops a row whose step does not rise
        curves = defaultdict(list)
        for row in rows:
            for key, value in row.items():
                is_counter_of_evaluation = "train/loss" not in row and "/" not in key
                curves[f"eval/{key}" if is_counter_of_evaluation else key].append((row["global_step"], value))
        return {key: sorted(points) for key, points in curves.items()}

    def state(self) -> str:
        """In MLflow's words."""
        state = [values["state"] for values in self.values("summary") if "state" in values][-1]
        assert self.records("exit")[-1].exit_code == (state != "finished")
        return str({"paused": "SCHEDULED", "diverged": "FAILED"}.get(state, state.upper()))


@pytest.fixture(autouse=True)
def clients_stay_here(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    for name, value in (NO_NETWORK | dict.fromkeys(FOLDERS, str(tmp_path))).items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(ROOT / "scripts")


@pytest.fixture(params=[Mlflow, Wandb], ids=["mlflow", "wandb"])
def tracker(request: pytest.FixtureRequest, tmp_path: Path) -> Any:
    return request.param(tmp_path / "tracker")


@pytest.fixture
def mlflow(tmp_path: Path) -> Mlflow:
    return Mlflow(tmp_path / "tracker")


@pytest.fixture
def wandb(tmp_path: Path) -> Wandb:
    return Wandb(tmp_path / "tracker")


def replace(path: Path, text: str) -> None:
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def set_state(run: Path, state: str, cause: str = "") -> None:
    replace(run / "status.json", json.dumps({"state": state, "reason": "why", "cause": cause}))


def set_launches(run: Path, *configs: dict[str, Any], **fields: Any) -> None:
    launches = [{"time": "2027-01-15T08:00:00Z", "command": ["bert_pretrain"], "config": config} for config in configs]
    replace(run / "run.json", json.dumps({"id": "0123456789abcdef", "launches": launches} | fields))


def lines(first: int, last: int, phase: int = 1, seconds: float = 0, **fields: Any) -> str:
    """Steps whose loss is their number. `seconds` tells a step from the same one done again."""
    records = [
        {"phase": phase, "step": step, "loss": step, "unix_seconds": START + step + seconds} | fields
        for step in range(first, last + 1)
    ]
    return "".join(json.dumps(record) + "\n" for record in records)


def append(run: Path, text: str) -> None:
    with (run / "metrics.jsonl").open("a") as file:
        file.write(text)


def make_run(folder: Path, text: str, state: str = "running", cause: str = "") -> Path:
    folder.mkdir()
    set_launches(folder, {"seed": 1})
    set_state(folder, state, cause)
    append(folder, text)
    return folder


def await_line(process: subprocess.Popen[str], text: str) -> None:
    assert process.stdout
    seen = []
    for line in process.stdout:
        if text in line:
            return
        seen.append(line)
    pytest.fail(f"it ended without {text!r}: {''.join(seen)}")


def test_a_real_run_arrives_once_though_it_goes_on_and_moves(job: Job, tracker: Tracker, tmp_path: Path) -> None:
    job.config["eval"]["at_start"] = True
    job.run("--stop-after=3")
    before = contents(job.output)
    tracker.send(job.output)
    assert tracker.state() == "SCHEDULED" and contents(job.output) == before
    job.run()
    moved = Path(shutil.copytree(job.output, tmp_path / "moved"))
    tracker.send(moved)
    assert "Sent 0 new records" in tracker.send(job.output)

    curves = tracker.curves()
    names = {"train/loss": "loss", "train/lr": "lr", "phase": "phase", "phase_step": "step"}
    for name, key in (names | {"tokens_seen": "tokens_seen"}).items():
        assert curves[name] == [(step, record[key]) for step, record in enumerate(job.steps(), 1)]
    losses = [record["eval_mlm_loss"] for record in job.evaluations()]
    assert curves["eval/mlm_loss"] == sorted(zip([0, 4, 4, 8], losses, strict=True))
    assert curves["eval/phase_step"] == [(0, 0), (4, 0), (4, 4), (8, 4)]
    assert tracker.state() == "FINISHED"
    if isinstance(tracker, Mlflow):
        (run,) = tracker.runs()
        assert (run.data.params["model.hidden_size"], run.data.params["phases.2.sequence_length"]) == ("32", "64")
        assert (run.info.run_name, run.data.tags["bert_pretrain.launches"]) == ("out", "2")
        assert run.info.start_time < run.info.end_time == round(1000 * job.steps()[-1]["unix_seconds"])
    if isinstance(tracker, Wandb):
        config = tracker.values("config")[-1]
        assert (config["model/hidden_size"], config["phases/2/sequence_length"]) == (32, 64)
        assert len(tracker.files()) == 2 and len(tracker.records("preempting")) == 1
        assert {(run.display_name, run.run_id) for run in tracker.records("run")} == {
            ("out", job.written("run.json")["id"])
        }


def test_following_lasts_through_a_job_chain(tracker: Tracker, tmp_path: Path) -> None:
    run, metrics = tmp_path / "run", tmp_path / "run/metrics.jsonl"
    with tracker.sending(run, "--follow") as process:
        await_line(process, "Waiting for the first step")
        make_run(run, lines(1, 5) + lines(6, 6)[:20], "failed", "lost_rank")
        await_line(process, "is failed")
        # Cut back in place, and longer than before by the time of the next look.
        with metrics.open("r+") as file:
            file.write(lines(1, 2) + lines(3, 7, seconds=100.25))
        set_state(run, "paused", "deadline")
        await_line(process, "is paused")
        replace(metrics, lines(1, 2) + lines(3, 6, seconds=100.25) + lines(7, 8, seconds=200, loss=0.5))
        await_line(process, "steps 7 to 7 were done again with other results")
        append(run, lines(1, 2, phase=2, seconds=300))
        set_state(run, "diverged")
        await_line(process, "Sent 11 new records")
        assert process.wait() == 0
    expected = [*((step, step) for step in range(1, 8)), (7, 0.5), (8, 0.5), (9, 1), (10, 2)]
    assert tracker.curves()["train/loss"] == sorted(expected) and tracker.state() == "FAILED"


def test_an_evaluation_stands_where_the_step_before_it_ended(mlflow: Mlflow, tmp_path: Path) -> None:
    evaluation = '{{"phase": 1, "step": {}, "eval_loss": 3}}\n'.format
    run = make_run(tmp_path / "run", evaluation(0), "paused")
    assert "Sent 1 new records" in mlflow.send(run)
    append(run, lines(1, 2, tokens_seen=64) + evaluation(2))
    assert "Sent 3 new records" in mlflow.send(run)
    assert len(mlflow.runs()) == 1 and mlflow.curves()["eval/tokens_seen"] == [(2, 64)]


def test_a_kill_in_the_middle_of_a_wide_record_doubles_nothing(mlflow: Mlflow, tmp_path: Path) -> None:
    """Each record needs two batches. None has a time, so the times that are made up must not differ between calls."""
    sources = {f"s{index}": index for index in range(1200)}
    run = make_run(tmp_path / "run", lines(1, 3, source_tokens=sources, unix_seconds=None), "finished")
    kill_after_three_batches = f"""
import os, runpy, sys
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Store
log_batch, batches = Store.log_batch, []
def counted(*arguments, metrics, **options):
    log_batch(*arguments, metrics=metrics, **options)
    batches.extend(metrics[:1])
    if len(batches) == 3:
        os._exit(9)
Store.log_batch = counted
sys.path.insert(0, {str(SCRIPT.parent)!r})
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""
    run_command([sys.executable, "-c", kill_after_three_batches, run, *mlflow.flags], 9, mlflow.variables, tmp_path)
    assert "Sent 2 new records" in mlflow.send(run)
    (found,) = mlflow.runs()
    for key in ("phase", "train/loss", "train/source_tokens/s0", "train/source_tokens/s1199"):
        assert sorted(point.step for point in mlflow.client().get_metric_history(found.info.run_id, key)) == [1, 2, 3]


def test_an_offline_file_that_a_kill_cut_short_is_continued(wandb: Wandb, tmp_path: Path) -> None:
    run = make_run(tmp_path / "run", lines(1, 1000), "finished")
    del wandb.variables["WANDB_DIR"]
    wandb.send(run)
    (path,) = wandb.files()
    os.truncate(path, path.stat().st_size // 2)
    kept = len(wandb.curves()["train/loss"])
    assert 300 < kept < 700
    log = wandb.send(run, cwd=tmp_path)
    assert f"Sent {1000 - kept} new" in log and log.split()[-2:] == [str(file.parent) for file in wandb.files()]
    assert wandb.curves()["train/loss"] == [(step, step) for step in range(1, 1001)]
    assert "Sent 1000 new" in wandb.send(run, "--wandb=other")


def test_mlflow_takes_any_key_and_value_and_a_changed_setting(mlflow: Mlflow, tmp_path: Path) -> None:
    run = make_run(tmp_path / "run", lines(1, 1, loss=None, grad_norm=math.inf, source_tokens={"a+": 1, "a*": 2}))
    config = {f"k{index}": index for index in range(150)} | {"long": "x" * 7000, "../y" * 70: 1, "rate": 1}
    set_launches(run, config)
    mlflow.send(run, "--experiment=mine", "--name=first")
    set_launches(run, config, config | {"rate": 2, "k1": 1.0, "added": [1, 2]})
    log = mlflow.send(run, "--experiment=mine")
    assert "Sent 0 new" in log and "latest. have the new rate\n" in log
    (found,) = mlflow.runs("mine")
    params, metrics = found.data.params, found.data.metrics
    assert (found.info.run_name, found.info.status) == ("first", "RUNNING")
    assert (len(params), len(params["long"]), params["added"]) == (154, 6000, "[1, 2]")
    assert (params["rate"], found.data.tags["latest.rate"]) == ("1", "2")
    assert math.isnan(metrics["train/loss"]) and math.isnan(metrics["train/grad_norm"])
    assert sorted(value for key, value in metrics.items() if key.startswith("train/source_tokens/a")) == [1, 2]


def test_an_earlier_release_s_run_keeps_its_id_and_its_branch_has_another(
    unbroken: Job, wandb: Wandb, tmp_path: Path
) -> None:
    run = Path(shutil.copytree(unbroken.output, tmp_path / "run"))
    (run / "run.json").unlink()
    added = ("unix_seconds", "elapsed_seconds", "tokens_seen")
    records = [{key: value for key, value in record.items() if key not in added} for record in unbroken.records()]
    replace(run / "metrics.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    wandb.send(run, "--every=4")
    config = wandb.values("config")[-1]
    assert [config[f"phases/{phase}/sequence_length"] for phase in (1, 2)] == [32, 64] and config["seed"] == 42
    assert [[step for step, _ in wandb.curves()[key]] for key in ("train/loss", "eval/loss")] == [[4, 8], [4, 8]]
    set_launches(run, {"seed": 42})
    assert "Sent 6 new" in wandb.send(run)
    set_launches(run, {"seed": 42}, branched_from={"id": None, "phase": 2, "step": 4})
    assert "Sent 10 new" in wandb.send(run)
    assert wandb.values("config")[-1]["bert_pretrain/branched_from/step"] == "4"


def test_one_call_sends_at_a_time_and_follows_the_folder_s_next_run(wandb: Wandb, tmp_path: Path) -> None:
    run = make_run(tmp_path / "run", lines(1, 2, seconds=-10))
    set_launches(run, {}, launches=[{"time": "2020-01-01T00:00:00Z", "command": [], "config": {}}], id="a" * 16)
    with wandb.sending(run, "--follow") as process:
        await_line(process, "is running")
        assert "another track_run.py is sending" in wandb.send(run, status=2)
        set_launches(run, {}, id="b" * 16)
        assert "has no steps yet" in wandb.send(run, status=2)  # those that are there are older than its launch
        replace(run / "metrics.jsonl", lines(1, 3, loss=7))
        await_line(process, "Sent 2 new")
        await_line(process, "is running")
        process.send_signal(signal.SIGINT)
        await_line(process, "Sent 3 new")
        assert process.wait() == 130
    assert [path.stem for path in wandb.files()] == ["run-" + "a" * 16, "run-" + "b" * 16]
    assert [row["train/loss"] for row in wandb.values("history", "item")] == [1, 2, 7, 7, 7]


def test_following_ends_at_a_failure_that_no_job_will_follow(wandb: Wandb, tmp_path: Path) -> None:
    run = make_run(tmp_path / "run", lines(1, 1), "failed", "input")
    assert "Sent 1 new" in wandb.send(run, "--follow")
    set_state(run, "failed", "storage")
    os.utime(run / "status.json", (time.time() - 7200,) * 2)
    assert "Sent 0 new" in wandb.send(run, "--follow", "--patience=1")
    assert [values["cause"] for values in wandb.values("summary") if "cause" in values] == ["input", "storage"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("metrics.jsonl", "", "has no steps yet"),
        ("metrics.jsonl", "loss\n", "metrics.jsonl line 1 is not a record"),
        ("run.json", "{", "run.json is not JSON"),
        ("run.json", '{"launches": []}', "run.json is not as a run writes it"),
        ("status.json", '{"state": "happy"}', "status.json has no state that a run writes"),
    ],
)
def test_a_damaged_file_is_named(wandb: Wandb, tmp_path: Path, name: str, text: str, message: str) -> None:
    run = make_run(tmp_path / "run", lines(1, 1))
    (run / name).write_text(text)
    assert message in wandb.send(run, status=2) and not wandb.files()


def test_a_tracker_s_refusal_is_passed_on(tracker: Tracker, tmp_path: Path) -> None:
    run = make_run(tmp_path / "run", lines(1, 1))
    place = f"sqlite:///{run}/run.json" if isinstance(tracker, Mlflow) else "no/slashes"
    log = tracker.send(run, tracker.flags[0], place, status=2)
    assert f"Check {tracker.flags[0]}" in log and "Traceback" not in log


@pytest.mark.parametrize(
    ("flag", "packages"), [("--wandb=p", "wandb"), ("--mlflow=sqlite:///a.db", "mlflow-skinny sqlalchemy alembic")]
)
def test_a_missing_client_is_named(tmp_path: Path, flag: str, packages: str) -> None:
    log = run_command([sys.executable, "-S", SCRIPT, "run", flag], 2, NO_NETWORK, tmp_path)
    assert log.endswith(f"pip install {packages}\n")
