"""precision: bf16 on the CPU, on any processor."""

import json
import sys
from pathlib import Path

import pytest
from jobs import PROGRAM, ROOT, SAMPLE, Job, assert_same_run, run_command, small_config, trained_contents, warnings

HAS_INSTRUCTIONS = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
WITHOUT_INSTRUCTIONS = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
HINT = "precision=bf16 would train faster"


def bf16_job(folder, **keys):
    return Job(folder, small_config() | {"precision": "bf16", "threads": 2} | keys)


@pytest.mark.parametrize("environment", [{}, WITHOUT_INSTRUCTIONS], ids=["as it is", "widening"])
def test_a_resume_gives_the_same_bits(tmp_path, environment):
    whole, paused = bf16_job(tmp_path / "whole"), bf16_job(tmp_path / "paused")
    whole.run(ranks=2, environment=environment)
    for arguments in [("--stop-after", 2), ("--stop-after", 3), ()]:
        paused.run(*arguments, ranks=2, environment=environment)
    assert_same_run(paused, whole)
    assert whole.written("run.json")["launches"][0]["precision"] == "bf16"


@pytest.mark.parametrize("model_type", ["bert", "modernbert"])
def test_gradient_checkpointing_changes_no_bit(tmp_path, model_type):
    jobs = [bf16_job(tmp_path / str(flag), gradient_checkpointing=flag) for flag in (False, True)]
    for job in jobs:
        job.run(f"model.model_type={model_type}", "model.num_hidden_layers=4")
    assert jobs[0].results() == jobs[1].results()


def test_reproducible_runs_have_the_same_bits_on_any_ranks_and_threads(tmp_path):
    alone, shared = (bf16_job(tmp_path / name, reproducible=True) for name in ("alone", "shared"))
    alone.run("threads=1")
    shared.run("threads=3", ranks=2)
    assert trained_contents(shared.checkpoint(2, 4)) == trained_contents(alone.checkpoint(2, 4))


def test_without_the_instructions_it_warns_once_and_trains_alike(tmp_path, unbroken):
    usual, held_back = bf16_job(tmp_path / "usual"), bf16_job(tmp_path / "held_back")
    assert ("fp32 is faster" in usual.run()) != HAS_INSTRUCTIONS
    told = warnings(held_back.run(ranks=2, environment=WITHOUT_INSTRUCTIONS))
    assert sum("neither AVX512-BF16 nor AMX" in line and "fp32 is faster" in line for line in told) == 1
    ours, theirs, in_fp32 = ([step["loss"] for step in job.steps()] for job in (held_back, usual, unbroken))
    assert ours == pytest.approx(theirs, rel=2e-3) and ours == pytest.approx(in_fp32, rel=2e-3)
    assert ours != pytest.approx(in_fp32, rel=1e-6)


def test_auto_stays_fp32_and_says_when_bf16_would_be_faster(job):
    log = job.run("--stop-after", 1)
    assert ", fp32)" in log and (HINT in log) == HAS_INSTRUCTIONS
    assert HINT not in job.run("--stop-after", 1, "precision=fp32")
    assert HINT not in job.run("--stop-after", 1, environment=WITHOUT_INSTRUCTIONS)


def test_a_run_may_change_its_precision(job, unbroken):
    job.run("--stop-after", 2)
    job.run("precision=bf16")
    assert job.steps()[-1]["loss"] == pytest.approx(unbroken.steps()[-1]["loss"], rel=2e-3)


def test_the_dry_run_the_benchmark_and_the_doctor_take_it(job):
    assert ", bf16)" in job.run("precision=bf16", "--dry-run")
    assert json.loads(job.run("precision=bf16", "--benchmark", 1).splitlines()[-1])["precision"] == "bf16"
    assert "computes correctly" in run_command([PROGRAM.with_name("bert_doctor"), "device=cpu", "precision=bf16"])


def test_300_steps_end_at_the_held_out_loss_of_fp32():
    script = ROOT / "tests/bench/bf16_learning.py"
    output = run_command([sys.executable, script, SAMPLE / "seq32", "--hidden", 64, "--threads", 1])
    losses = json.loads(output.splitlines()[-1])
    assert abs(losses["bf16"] - losses["fp32"]) < 0.03 and losses["fp32"] < losses["start"] - 1.5
