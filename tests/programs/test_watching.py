"""What a run shows as it goes, and what it warns of before it starts."""

import itertools
import os
import re
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path

import matplotlib.image
import pytest
from jobs import BUILD, ROOT, SAMPLE, assert_same_run, fault, run_command, trained_contents, warnings


def logged_steps(text):
    return [(int(phase), int(step)) for phase, step in re.findall(r"phase: (\d+) \| epoch: \d+ \| step: (\d+)", text)]


def test_the_console_has_fewer_steps_and_the_files_have_all(job, unbroken):
    assert logged_steps(job.run("log.every_seconds=1000")) == [(1, 1), (1, 4), (2, 1), (2, 4)]
    assert logged_steps((job.output / "logs/phase-1.txt").read_text()) == [(1, step) for step in range(1, 5)]
    assert_same_run(job, unbroken)


@pytest.mark.parametrize("arguments", [[], ["log.every_seconds=1e-9"], ["log.every_seconds=1000", "--debug"]])
def test_every_step_is_shown_when_each_is_due(job, arguments):
    assert len(logged_steps(job.run(*arguments))) == 8


@pytest.mark.parametrize(("seconds", "lines"), [(0, 8), (30, 0)])
def test_a_terminal_has_the_bar_and_the_evaluations(job, seconds, lines):
    on_terminal = [sys.executable, "-c", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))"]
    shown = run_command([*on_terminal, *job.command(f"log.every_seconds={seconds}")])
    assert len(logged_steps(shown)) == lines and shown.count("evaluation at") == 2
    assert f"4/4 100% | 0:00:00 left | loss {job.steps()[-1]['loss']:.3f}" in shown


def test_steps_have_the_time_and_the_tokens_over_launches_and_phases(job):
    began = time.time()
    job.run("--stop-after", 5)
    paused = time.time()
    job.run()
    steps = job.steps()
    assert [step["tokens_seen"] for step in steps] == [*itertools.accumulate(step["tokens"] for step in steps)]
    for key in ("unix_seconds", "elapsed_seconds"):
        assert [step[key] for step in steps] == sorted(step[key] for step in steps)
    assert began < steps[0]["unix_seconds"] < paused < steps[-1]["unix_seconds"] < time.time()
    first, second = (launch["seconds"] for launch in job.written("run.json")["launches"])
    assert first < steps[-1]["elapsed_seconds"] <= first + second + 0.002 < time.time() - began


def test_an_evaluation_at_the_start_is_recorded_once_and_changes_no_bit(job, unbroken):
    job.config["eval"]["at_start"] = True
    job.run(environment=fault("write", "metrics.jsonl", first=3, signal=signal.SIGKILL), status=-signal.SIGKILL)
    job.run("--stop-after", 2)
    job.run()
    evaluations = job.evaluations()
    assert [(record["phase"], record["step"]) for record in evaluations] == [(1, 0), (1, 4), (2, 0), (2, 4)]
    assert evaluations[0]["eval_mlm_loss"] > evaluations[1]["eval_mlm_loss"]
    assert trained_contents(job.checkpoint(2, 4)) == trained_contents(unbroken.checkpoint(2, 4))


def test_a_finished_run_ends_with_a_command_that_exports_it(job):
    job.output = job.folder / "it's $(a run)"
    for _ in range(2):
        last = job.run().splitlines()[-1]
        assert f"the model is in {job.checkpoint(2, 4)}. " in last
        assert shlex.split(last.split("run: ")[1]) == ["bert_model", "export", str(job.output), "DIR"]


@pytest.mark.parametrize("flags", [["--dry-run"], ["--stop-after", 1]])
def test_hundreds_of_passes_and_a_missing_tokenizer_are_warned_of(job, flags):
    job.config["tokenizer"] = None
    job.config["phases"][0] |= {"steps": 14135, "global_batch_size": 99}
    job.config["phases"][1] |= {"steps": 7096, "global_batch_size": 300}
    tokenizer, passes = warnings(job.run(*flags))
    assert "checkpoints will have none" in tokenizer and "phase 2 makes about 300 passes" in passes


def test_passes_over_token_shards_are_counted_too(job):
    job.config["tokenizer"] = str(SAMPLE / "bpe/tokenizer")
    job.config["phases"] = [job.config["phases"][0] | {"train_data": str(SAMPLE / "bpe"), "eval_data": None}]
    log = job.run("--dry-run", "phases.1.steps=1e6")
    warned, planned = (float(re.search(rf"([\d.e+]+) passes over {word}", log)[1]) for word in ("its", "the"))
    assert warned == pytest.approx(planned, rel=0.05)


def test_the_stock_config_warns_that_it_has_no_tokenizer():
    command = [BUILD / "bin/bert_pretrain", "configs/bert-large-lamb.yaml", "--dry-run"]
    assert "checkpoints will have none" in run_command(command)


def test_the_quickstart_fits_a_screen_and_ends_with_its_plot(tmp_path):
    """As installed, with its real numbers of steps but smaller ones."""
    share = tmp_path / "share"
    for name in ("scripts", "data"):
        shutil.copytree(ROOT / name, share / name)
    (share / "configs").mkdir()
    config = (ROOT / "configs/bert-tiny.yaml").read_text()
    (share / "configs/bert-tiny.yaml").write_text(re.sub(r"(global_batch_size:) \d+", r"\1 8", config))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {"BERT_BUILD_DIR": str(BUILD), "CUDA_VISIBLE_DEVICES": "", "PATH": path}
    lines = run_command([share / "scripts/quickstart.sh"], environment=environment, cwd=tmp_path).splitlines()
    assert len(lines) <= 60 and matplotlib.image.imread(lines[-1].removeprefix("Wrote ")).std() > 0.1
