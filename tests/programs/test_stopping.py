"""Deadlines, signals and the STOP file."""

import os
import signal
import time

import pytest
from jobs import Job, assert_same_run, fault, rank_process, trained_contents


def assert_paused_and_saved(job, cause):
    state, _, step = job.status()
    assert (state, job.cause()) == ("paused", cause)
    assert step == job.steps()[-1]["step"] == job.saved_steps(1)[-1]


@pytest.mark.parametrize("source", ["--time-limit", "--deadline", "SLURM_JOB_END_TIME"])
def test_a_run_pauses_before_its_deadline(endless, source):
    deadline = int(time.time()) + 7
    if source.startswith("--"):
        endless.run(source, "6s" if source == "--time-limit" else deadline, ranks=2)
    else:
        endless.run(ranks=2, environment={source: str(deadline)})
    assert_paused_and_saved(endless, "deadline")
    assert (endless.output / "status.json").stat().st_mtime < deadline


def test_a_deadline_already_past_loses_nothing(job, unbroken):
    job.run("--deadline", int(time.time()) - 5)
    assert job.status() == ("paused", 1, 0)
    job.run()
    assert_same_run(job, unbroken)


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--time-limit", "90"], "like 90s"), (["--deadline", 3600], "use --time-limit")]
)
def test_ambiguous_times_are_refused(job, arguments, message):
    assert message in job.error(*arguments)


@pytest.mark.parametrize(
    "number", [signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU, signal.SIGTERM, signal.SIGINT, signal.SIGHUP]
)
def test_a_signal_to_any_one_rank_pauses_all(endless, number):
    with endless.running(ranks=3) as launcher:
        os.kill(rank_process(launcher, 2), number)
        assert launcher.wait(120) == 0
    assert_paused_and_saved(endless, "signal")


def test_signals_that_land_inside_a_product_change_no_bit(tmp_path, endless):
    """Some of oneDNN's kernels move the stack pointer, so a handler on the ordinary stack could corrupt the heap."""
    endless.config["phases"][0] |= {"global_batch_size": 1000, "micro_batch_size": 1000, "eval_data": None}
    endless.config["precision"] = "bf16"  # in fp32, the product is ours
    with endless.running("threads=2") as process:
        time.sleep(0.005)
        while process.poll() is None:
            process.send_signal(signal.SIGUSR1)
        assert process.returncode == 0, process.stderr.read()
    step = endless.status()[2]
    undisturbed = Job(tmp_path / "undisturbed", endless.config)
    undisturbed.run("threads=2", "--stop-after", step)
    assert trained_contents(endless.checkpoint(1, step)) == trained_contents(undisturbed.checkpoint(1, step))


def test_a_stop_file_is_honoured_once(endless):
    with endless.running(ranks=2) as launcher:
        (endless.output / "STOP").touch()
        assert launcher.wait(120) == 0
    assert_paused_and_saved(endless, "stop_file")
    assert not (endless.output / "STOP").exists()


def test_a_pause_inside_a_step_or_an_evaluation_changes_no_bit(tmp_path, job):
    for phase in job.config["phases"]:
        phase |= {"micro_batch_size": 2, "steps": 2}
    unbroken = Job(tmp_path / "unbroken", job.config)
    unbroken.run()
    # Inside step 1, which is dropped; then after the phase's last step, before its evaluation.
    job.run(environment=fault("compute", first=100, times=1, signal=signal.SIGUSR1))
    assert job.status() == ("paused", 1, 0)
    for phase in (1, 2):
        writes = 2 if phase == 1 else 3  # the second job first makes up phase 1's evaluation
        job.run(environment=fault("write", "metrics.jsonl", first=writes, times=1, signal=signal.SIGUSR1))
        assert job.status() == ("paused", phase, 2) and len(job.evaluations()) == phase - 1
    job.run()
    assert_same_run(job, unbroken)
