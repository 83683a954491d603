"""--benchmark needs no data, and its figures are those of the whole global batch."""

import json
import subprocess

import pytest
from jobs import ENVIRONMENT, planted

KEYS = ["phase", "ranks", "device", "precision", "sequences_per_second", "tokens_per_second", "tflops"]
KEYS += ["share_of_peak", "hours_for_phase"]


@pytest.fixture
def bare(job):
    """Neither the data nor the tokenizer exists."""
    job.config["tokenizer"] = str(job.folder / "vocab.txt")
    job.config["model"] |= {"vocab_size": 200, "num_hidden_layers": 1}
    for phase in job.config["phases"]:
        phase |= {"train_data": str(job.folder / "absent"), "eval_data": None}
    return job


def results_of(job, *arguments, phases=2, **launch):
    command = job.command(*arguments, **launch)
    output = subprocess.check_output(command, env=ENVIRONMENT | job.variables({}), text=True, stdin=subprocess.DEVNULL)
    assert not job.output.exists()
    return [json.loads(line) for line in output.splitlines()[-phases:]]


@pytest.mark.parametrize("ranks", [None, 2])
def test_each_phase_gets_an_object(bare, ranks):
    results = results_of(bare, "--benchmark", ranks=ranks)
    for number, (result, phase) in enumerate(zip(results, bare.config["phases"], strict=True), 1):
        assert list(result) == KEYS
        assert (result["phase"], result["ranks"], result["precision"]) == (number, ranks or 1, "fp32")
        assert result["device"].startswith("cpu") and result["share_of_peak"] is None and result["tflops"] > 0
        rate = result["sequences_per_second"]
        assert result["tokens_per_second"] == pytest.approx(rate * phase["sequence_length"])
        assert result["hours_for_phase"] == pytest.approx(phase["steps"] * phase["global_batch_size"] / rate / 3600)


def test_a_shortened_batch_predicts_a_real_run(job):
    """Every launch takes a second, and summing the gradients 50. A real step has 20 micro-batches, a timed one 8."""
    job.config["model"]["num_hidden_layers"] = 1
    phase = {"steps": 1, "global_batch_size": 40, "micro_batch_size": 1, "eval_data": None}
    job.config["phases"] = [job.config["phases"][0] | phase]
    launch = {"ranks": 2, "gpus": "--gpus 2 " + planted("50x@ncclAllReduce")}
    (result,) = results_of(job, "--benchmark", 1, phases=1, **launch)
    job.run(**launch)
    assert result["sequences_per_second"] == pytest.approx(job.steps()[0]["sequences_per_second"], rel=0.005)
    assert result["share_of_peak"] == pytest.approx(result["tflops"] / 2 / 312)


def test_it_tunes_and_checks_as_a_run_does(bare):
    log = bare.run("--benchmark=1", "--phase", 2, "tuning=auto", "self_check=true", gpus=planted())
    assert "tuning: phase 2 has" in log and "repeats its bits" in log and '"phase":1' not in log
    assert not bare.output.exists()


def test_a_run_s_folder_is_left_alone(bare):
    bare.output.mkdir()
    (bare.output / "STOP").touch()
    assert '"phase":2' in bare.run("--benchmark", ranks=2)
    assert [path.name for path in bare.output.iterdir()] == ["STOP"]


def test_an_override_after_the_flag_is_not_its_number(bare):
    log = bare.run("--benchmark", "phases.1.global_batch_size=100000", "phases.1.epochs=2", "--phase", 1)
    assert "timing 5 steps of 128 generated rows" in log and '"hours_for_phase":null' in log


@pytest.mark.parametrize("arguments", [["0"], ["2.5"], ["-3"], ["--dry-run"], ["--stop-after", "3"]])
def test_bad_arguments_are_refused(bare, arguments):
    assert "--benchmark" in bare.error("--benchmark", *arguments)
