"""Flags, exit statuses and what a run prints."""

import json
import os
import pty
import re
import subprocess

import pytest
from jobs import ENVIRONMENT, PROGRAM, Job

STEP_KEYS = {
    *("phase", "step", "loss", "mlm_loss", "nsp_loss", "lr", "grad_norm", "sequences_per_second", "tokens_per_second"),
    *("compute_seconds", "data_seconds", "communication_seconds", "save_seconds"),
}


def run_program(*arguments):
    return subprocess.run([PROGRAM, *arguments], env=ENVIRONMENT, capture_output=True, text=True)


def test_help_and_version():
    assert "mpiexec -np 2 bert_pretrain" in run_program("--help").stdout
    version = run_program("--version")
    assert version.returncode == 0
    assert re.search(r"MPI: .*\d", version.stdout) and re.search(r"HDF5: \d", version.stdout)
    assert "CUDA: " in version.stdout and "NCCL: " in version.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "no config"), (["absent.yaml"], "cannot read absent.yaml"), (["bert.py"], "Python config"), (["."], "read")],
)
def test_without_a_config(arguments, message):
    result = run_program(*arguments)
    assert result.returncode == 2 and message in result.stderr


def test_the_config_flag(job):
    program, config, *rest = job.command("seed=1", "--stop-after", 1, "phases.1.eval_data=[]")
    subprocess.run([program, *rest, "--config", config], env=ENVIRONMENT, check=True)
    assert job.status() == ("paused", 1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--bogus"], "--bogus"),
        (["--stop-after", "soon"], "--stop-after"),
        (["--phase", 3], "from 1 to 2"),
        (["--debug"], "without mpiexec"),
        (["phases.1.stesp=3"], "Did you mean 'steps'"),
        (["model.num_attention_heads=5"], "does not divide"),
        (["precision=fp16"], "precision is fp16, and the CPU runs only fp32 and bf16"),
        (["output_dir=/dev/null/x"], "Choose another output_dir"),
        (["phases.1.global_batch_size=4_000_000", "phases.1.micro_batch_size=2e6"], "phases.1.micro_batch_size="),
        (["model.hidden_size=65536", "model.num_hidden_layers=4000"], "smaller model"),
    ],
)
def test_bad_arguments_get_one_message(job, arguments, message):
    assert message in job.error(*arguments, ranks=2)
    assert not job.output.exists()


def test_ranks_with_different_configs_are_refused(job):
    command = job.command("seed=1", ranks=1) + [":"] + job.command("seed=2", ranks=1)[1:]
    result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "differs from rank 0's" in result.stderr


def test_the_log_and_the_metrics(job):
    printed = job.run("eval.every_steps=3", "checkpoint.every_steps=2", ranks=2)
    assert [(record["phase"], record["step"]) for record in job.evaluations()] == [(1, 3), (1, 4), (2, 3), (2, 4)]
    for record in job.steps():
        assert record.keys() >= STEP_KEYS
        assert record["loss"] == record["mlm_loss"] + record["nsp_loss"]
        seconds = record["compute_seconds"] + record["data_seconds"] + record["communication_seconds"]
        phase = job.config["phases"][record["phase"] - 1]
        assert record["sequences_per_second"] * seconds == pytest.approx(phase["global_batch_size"])
        assert record["tokens_per_second"] < record["sequences_per_second"] * phase["sequence_length"]
        assert (record["save_seconds"] > 0) == (record["step"] == 3)
        line = (
            f"phase: {record['phase']} | epoch: 1 | step: {record['step']} | loss: {record['loss']:.3f} | "
            f"lr: {record['lr']:.2e} | samples/s: {record['sequences_per_second']:.2f} | time (s): {seconds:.3f}"
        )
        assert printed.count(line) == 1
        assert line in (job.output / "logs" / f"phase-{record['phase']}.txt").read_text()
    assert "\x1b" not in printed  # no progress bar, although mpiexec gives each rank a pseudo-terminal


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_terminal_gets_a_progress_bar(job, ranks):
    ours, theirs = pty.openpty()
    with subprocess.Popen(job.command(ranks=ranks), env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=theirs):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # how Linux ends a terminal's output
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)
    assert re.search(rb"phase 2 \[#{12}-{12}\] 2/4 50% \| \d+:\d\d:\d\d left", shown)
    assert "\x1b" not in (job.output / "logs/phase-2.txt").read_text()


def test_divergence_is_status_3_and_is_never_saved(job, tmp_path):
    arguments = ["phases.1.learning_rate=1e30", "phases.1.steps=50"]
    assert "diverged at step" in job.error(*arguments, status=3, ranks=2)
    assert job.status()[0] == "diverged" and job.saved_steps(1) == []
    assert "first non-finite value comes from" in Job(tmp_path / "debug").error(*arguments, "--debug", status=3)


def test_odd_paths_stay_text(tmp_path):
    job = Job(tmp_path / 'a "b" {0} %s $(c) *\n\x1b[31m é')
    assert "\\x0a\\x1b[31m é" in job.run("--stop-after", 1)
    job.error("phases.1.learning_rate=1e30", "phases.1.steps=50", "--accept-changes", status=3)
    assert json.loads((job.output / "status.json").read_text())["state"] == "diverged"
