"""Kills, full disks, stalls and corrupt sums, on real processes."""

import errno
import itertools
import os
import re
import signal
import socket

import pytest
from jobs import Job, assert_same_run, contents, fault, rank_process, small_config

HOST = socket.gethostname()
KILLED = -signal.SIGKILL


def test_a_kill_at_every_stage_of_a_save_changes_no_bit(tmp_path):
    """One save in the background and one in the foreground, which prunes the first."""
    config = small_config() | {"checkpoint": {"every_steps": 1, "keep": 1}}
    config["phases"] = [config["phases"][0] | {"steps": 2, "eval_data": None}]
    unbroken = Job(tmp_path / "unbroken", config)
    unbroken.run()
    for call in itertools.count(1):
        job = Job(tmp_path / str(call), config)
        kill = fault("mkdir write fsync rename unlinkat", "/checkpoints", first=call, signal=signal.SIGKILL)
        if "finished at" in job.run(status=(0, KILLED), environment=kill):
            break
        assert "WARNING" not in job.run()
        assert_same_run(job, unbroken)
        assert not list(job.output.rglob(".*")) and not list(job.output.glob("lease*")), call
    assert call > 30


def test_kills_between_saves_change_no_bit(tmp_path):
    config = small_config() | {"checkpoint": {"every_steps": 3}}
    config["phases"][0]["steps"] = 40
    unbroken, job = Job(tmp_path / "unbroken", config), Job(tmp_path / "killed", config)
    unbroken.run()
    for step in (2, 11, 13):
        job.run(status=KILLED, environment=fault("write", "metrics.jsonl", first=step, signal=signal.SIGKILL))
    with (job.output / "metrics.jsonl").open("a") as file:
        file.write('{"phase": 1, "st')
    job.run()
    assert_same_run(job, unbroken)


@pytest.mark.parametrize(
    ("call", "path"),
    [("write", "model.safe"), ("fsync", "optimizer.safe"), ("close", "trainer_state"), ("write", "metrics.jsonl")],
)
def test_a_passing_quota_error_is_retried(job, unbroken, call, path):
    log = job.run(environment=fault(call, path, times=1, errno=errno.EDQUOT))
    assert "Disk quota exceeded" in log and "Trying again" in log
    assert_same_run(job, unbroken)


def test_a_full_disk_harms_no_checkpoint(job, unbroken):
    job.run("--stop-after", 2)
    before = contents(job.output / "checkpoints")
    full = fault("write", "optimizer.safe", errno=errno.ENOSPC)
    message = job.error("checkpoint={every_steps: 1, keep: 1}", status=1, environment=full)
    assert "No space left" in message and "quota" in message
    assert job.status()[0] == "failed"
    assert contents(job.output / "checkpoints") == before
    job.run()
    assert_same_run(job, unbroken)


def test_no_file_lock_is_needed(job, unbroken):
    job.run(environment=fault("flock", errno=errno.ENOLCK))
    assert_same_run(job, unbroken)


def test_weights_that_overflow_in_the_last_update_are_not_saved(job):
    job.config["phases"] = [job.config["phases"][0] | {"steps": 1, "learning_rate": 1e39, "eval_data": None}]
    assert "finite" in job.error(status=3)
    assert job.status()[0] == "diverged" and job.saved_steps(1) == []


def test_a_climbing_loss_is_warned_of_and_the_best_checkpoint_stays(job):
    job.config["phases"] = [job.config["phases"][0] | {"steps": 30, "schedule": "constant"}]
    job.config |= {"checkpoint": {"every_steps": 5, "keep": 1}, "eval": {"every_steps": 5, "max_sequences": 100}}
    assert "is climbing" not in job.run("--stop-after", 10)
    assert "the loss is climbing" in job.run("phases.1.learning_rate=1", "--accept-changes")
    assert job.saved_steps(1) == [10, 30]


@pytest.mark.parametrize("rank", [0, 1])
def test_a_frozen_rank_is_named(endless, rank):
    with endless.running("timeout_seconds=3", ranks=2) as launcher:
        os.kill(rank_process(launcher, rank), signal.SIGSTOP)
        errors = launcher.communicate(timeout=120)[1]
    assert launcher.returncode == 4
    assert (
        f"rank {rank} on {HOST} does not answer" in errors and f"rank {1 - rank} on {HOST} is waiting while" in errors
    )
    assert endless.status()[0] == "failed"
    endless.run("--stop-after", 1)
    assert not list(endless.output.glob(".*"))


@pytest.mark.parametrize(
    ("stall", "message"),
    [
        ({"calls": "allreduce", "rank": 1}, "rank 1 on .* is stuck while trying an all-reduce"),
        ({"calls": "fsync", "path": "model.safe"}, "rank 0 on .* is stuck while saving"),
        ({"calls": "pread", "path": ".hdf5", "rank": 1}, "rank 1 on .* is stuck while .*data"),
    ],
)
def test_a_stalled_stage_is_named(job, stall, message):
    stall = fault(**stall, sleep_ms=600_000)
    assert re.search(message, job.error("timeout_seconds=3", ranks=2, status=4, environment=stall))


def test_a_link_that_corrupts_is_found_before_training(job):
    assert "trial all-reduce gave" in job.error(ranks=2, status=1, environment=fault("allreduce", rank=1, errno=1))
    assert not job.output.exists()


def test_replicas_that_differ_are_not_saved(job):
    message = job.error(ranks=3, status=1, environment=fault("allreduce", rank=2, first=3, errno=1))
    assert f"the weights of rank 2 on {HOST} differ" in message
    assert job.saved_steps(1) == []


def test_a_slow_rank_is_named(endless):
    log = endless.run("--stop-after", 40, ranks=2, environment=fault("compute", rank=1, sleep_ms=2))
    assert f"rank 1 on {HOST} stays slow" in log
    assert [record["slowest_rank"] for record in endless.steps()].count(1) > 30
