"""best_by keeps the best epoch's model, and compare_models.py reports several runs of it."""

import json
import os
import shutil
import signal
import statistics
import subprocess
import sys

import numpy as np
import pytest
import yaml
from jobs import ENVIRONMENT, PROGRAM, ROOT, SAMPLE, Job, assert_same_run, contents, fault, run_command, warnings
from safetensors.numpy import load_file
from schedulers import wait_until
from test_finetuning_tables import make_job, outcome

STEPS_AN_EPOCH = 12


def overfitting_job(folder, **keys):
    """It is scored against other tags than it learns for one type, so that the last epoch is not the best."""
    job = make_job(folder, SAMPLE / "entities", task="token_classification", best_by="f1", learning_rate=0.01)
    del job.config["steps"]
    held_out = (SAMPLE / "entities/validation.conll").read_text()
    (folder / "dev.conll").write_text(held_out.replace("B-FOOD", "O").replace("B-HOME", "O"))
    job.config |= {"eval_data": str(folder / "dev.conll"), "epochs": 5, "optimizer": {"name": "adamw"}}
    job.config |= {"checkpoint": {"keep": 1}, "eval": {"at_start": True}} | keys
    return job


def scores(job, name="f1"):
    return {record["step"]: record[f"eval_{name}"] for record in job.records() if f"eval_{name}" in record}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    job = overfitting_job(tmp_path_factory.mktemp("best"))
    job.run()
    job.best = job.written("results.json")["best_step"]
    return job


def test_the_results_the_model_and_the_export_are_the_best_epoch_s(tmp_path, whole):
    by_step, results = scores(whole), whole.written("results.json")
    assert list(by_step) == list(range(0, 61, STEPS_AN_EPOCH))
    assert whole.best == max(list(by_step)[1:], key=by_step.get) and by_step[whole.best] > by_step[60]
    assert (results["f1"], results["best_by"], results["best_epoch"]) == (
        by_step[whole.best],
        "f1",
        whole.best / STEPS_AN_EPOCH,
    )
    assert whole.saved_steps(1) == [whole.best, 60]

    run_command([PROGRAM.with_name("bert_model"), "export", whole.output, tmp_path / "public"])
    for folder in (whole.output / "model", whole.output / "checkpoints/best", tmp_path / "public"):
        np.testing.assert_equal(load_file(folder / "model.safetensors"), whole.weights(1, whole.best))

    again = overfitting_job(tmp_path, init_from=str(whole.output / "model"), epochs=0)
    again.run()
    assert again.written("predictions.json") == whole.written("predictions.json")


def test_it_changes_nothing_of_the_training(tmp_path, whole):
    plain = overfitting_job(tmp_path, best_by=None)
    plain.run()
    assert plain.written("results.json")["f1"] == scores(whole)[60] and "best_step" not in plain.written("results.json")
    for name in ("model.safetensors", "optimizer.safetensors"):
        assert (plain.checkpoint(1, 60) / name).read_bytes() == (whole.checkpoint(1, 60) / name).read_bytes()


def test_pauses_and_a_kill_at_the_end_change_nothing(tmp_path, whole):
    job = overfitting_job(tmp_path)
    for steps in (whole.best - 1, 1, 5):
        job.run("--stop-after", steps)
    assert not (job.output / "results.json").exists()
    job.run(environment=fault("rename", "results.json", signal=signal.SIGKILL), status=-signal.SIGKILL)
    assert not warnings(job.run())
    assert_same_run(job, whole)
    assert outcome(job) == outcome(whole)


@pytest.mark.parametrize("launch", [{"ranks": 2}, {"ranks": 2, "gpus": "--gpus 2"}], ids=["cpu", "gpu"])
def test_every_rank_scores_the_best_weights(tmp_path, whole, launch):
    job = overfitting_job(tmp_path, micro_batch_size=8, tuning="off")
    job.run("--stop-after", 59)
    job.run("precision=fp32", **launch)
    assert job.written("results.json") == whole.written("results.json")
    assert job.written("predictions.json") == whole.written("predictions.json")


def test_a_damaged_best_checkpoint_is_never_passed_off(tmp_path, whole):
    job = overfitting_job(tmp_path)
    job.run("--stop-after", 59)
    (job.checkpoint(1, whole.best) / "model.safetensors").write_bytes(b"lost")
    assert "has the best score, and is damaged" in job.error()
    shutil.rmtree(job.checkpoint(1, whole.best))
    job.run()
    assert job.written("results.json")["best_step"] == 60


@pytest.mark.parametrize("change", ["score", "labels", "branch"])
def test_steps_that_no_longer_compare_are_given_up_with_a_warning(tmp_path, whole, change):
    job = overfitting_job(tmp_path)
    job.run("--stop-after", 50)
    arguments = ["best_by=eval_ANIMAL_recall"] if change == "score" else []
    if change == "labels":
        shutil.copy(SAMPLE / "entities/validation.conll", tmp_path / "dev.conll")
    if change == "branch":
        arguments, job.output = ["--branch-from", job.checkpoint(1, 50)], tmp_path / "branch"
    assert "the best of the first 50 steps cannot be chosen" in job.run(*arguments)
    results = job.written("results.json")
    assert (results["best_by"], results["best_step"]) == ("ANIMAL_recall" if change == "score" else "f1", 60)


def test_the_lowest_squared_error_is_the_best(tmp_path):
    for name, sign in (("train", 1), ("dev", -1)):
        (tmp_path / f"{name}.csv").write_text("text,label\n" + f"owl,{sign * 1.5}\nhen,{sign * 2.5}\n" * 4)
    job = make_job(tmp_path, tmp_path / "train.csv", eval_data=str(tmp_path / "dev.csv"), best_by="mse")
    job.run("steps=4", "learning_rate=0.01")
    assert job.written("results.json")["mse"] == min(scores(job, "mse").values()) < scores(job, "mse")[4]


def test_a_score_that_will_not_exist_is_refused_at_the_start(tmp_path):
    job = overfitting_job(tmp_path)
    assert "Use one of: precision, recall, f1, accuracy, ANIMAL_precision" in job.error("best_by=loss", "--dry-run")
    assert "nothing is scored" in job.error("eval_data=null")
    assert not job.output.exists()


class Comparison:
    def __init__(self, folder, whole):
        self.folder, self.tasks = folder, [folder / "tags.yaml", folder / "topics.yaml"]
        self.models = [whole.output / "model", shutil.copytree(whole.checkpoint(1, 60), folder / "a model: #2")]
        shared = {"device": "cpu", "threads": 1, "sequence_length": 32, "epochs": 2, "optimizer": {"name": "adamw"}}
        kinds = [
            ("entities", {"task": "token_classification", "best_by": "recall"}),
            ("topics", {"task": "multi_label"}),
        ]
        for path, (data, keys) in zip(self.tasks, kinds, strict=True):
            path.write_text(
                yaml.safe_dump(shared | keys | dict.fromkeys(["train_data", "eval_data"], str(SAMPLE / data)))
            )

    def run(self, *options, status=0):
        script = [sys.executable, ROOT / "scripts/compare_models.py"]
        return run_command([*script, *self.models, "--tasks", *self.tasks, *options], status, cwd=self.folder)

    def summary(self):
        return json.loads((self.folder / "runs/compare/summary.json").read_text())

    def logs(self):
        return {path: text for path, text in contents(self.folder / "runs").items() if path.suffix == ".log"}


def test_two_models_are_compared_with_one_command(tmp_path, whole):
    comparison = Comparison(tmp_path, whole)
    printed = comparison.run("--seeds", 1, 2, "--rates", "1e-2", "1e-4")
    summary = comparison.summary()
    assert [trial["score"] for trial in summary] == ["recall"] * 4 + ["f1_micro"] * 4
    for pair in zip(summary[::2], summary[1::2], strict=True):
        best, other = sorted(pair, key=lambda trial: not trial["is_best_rate"])
        assert best["is_best_rate"] and not other["is_best_rate"] and best["mean"] >= other["mean"]
        values = [json.loads((tmp_path / run / "results.json").read_text())[best["score"]] for run in best["runs"]]
        assert f"{statistics.mean(values):.4f} +- {statistics.stdev(values):.4f}" in printed.split("best rate:")[1]
    assert any(trial["deviation"] > 0 for trial in summary) and not list(tmp_path.glob("runs/**/*.safetensors"))

    alone = Job(tmp_path / "alone", yaml.safe_load(comparison.tasks[1].read_text()))
    alone.run(f"init_from={comparison.models[0]}", "seed=2", "learning_rate=1e-2")
    assert summary[4]["by_seed"]["2"] == alone.written("results.json")["f1_micro"]

    logs = comparison.logs()
    assert comparison.run("--seeds", 1, 2, "--rates", "1e-2", "1e-4") == printed and comparison.logs() == logs


def test_a_result_does_not_outlive_its_model_or_settings(tmp_path, whole):
    comparison = Comparison(tmp_path, whole)
    comparison.models, comparison.tasks = comparison.models[1:], comparison.tasks[:1]

    def folder(*options):
        comparison.run("--seeds", 1, *options)
        return comparison.summary()[0]["runs"][0]

    first, shorter = folder(), folder("--set", "epochs=1")
    shutil.copy(whole.output / "model/model.safetensors", comparison.models[0])
    (comparison.models[0] / "trainer_state.json").unlink()
    assert len({first, shorter, folder()}) == 3


def test_a_rate_that_diverges_is_shown_and_not_chosen(tmp_path, whole):
    comparison = Comparison(tmp_path, whole)
    comparison.models, comparison.tasks = comparison.models[:1], comparison.tasks[1:]
    assert "(1 of 1 diverged)" in comparison.run("--seeds", 1, "--rates", "1e30", "1e-3", "--launcher", "mpiexec -np 2")
    assert [trial["is_best_rate"] for trial in comparison.summary()] == [False, True]


def test_ctrl_c_lets_the_run_save(tmp_path, whole):
    comparison = Comparison(tmp_path, whole)
    command = [sys.executable, ROOT / "scripts/compare_models.py", comparison.models[0], "--tasks", comparison.tasks[1]]
    slow_saves = fault("fsync", "model.safetensors", sleep_ms=1000)
    options = {"cwd": tmp_path, "env": ENVIRONMENT | slow_saves, "start_new_session": True, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*command, "--set", "epochs=100000", "checkpoint.every_steps=0"], text=True, **options
    ) as script:
        try:
            wait_until(lambda: any(path.stat().st_size for path in tmp_path.glob("runs/compare/*/*/metrics.jsonl")))
        finally:
            os.killpg(script.pid, signal.SIGINT)
        assert "The same command goes on" in script.communicate()[1]
    assert [json.loads(path.read_text())["state"] for path in tmp_path.glob("runs/compare/*/*/status.json")] == [
        "paused"
    ]


def test_a_slip_is_refused_before_any_run(tmp_path, whole):
    comparison = Comparison(tmp_path, whole)
    assert "this script sets for each run" in comparison.run("--set", "seed=1", status=2)
    assert "given twice" in comparison.run("--seeds", 1, 1, status=2)
    assert "without braces" in comparison.run(
        "--set", f"eval_data={SAMPLE}/entities/{{train,validation}}.conll", status=2
    )
    comparison.tasks[1].write_text(comparison.tasks[1].read_text().replace("topics", "absent"))
    assert "sample/absent" in comparison.run(status=2) and not (tmp_path / "runs").exists()
