"""File systems that fail for a moment, or for good, as Lustre and NFS do."""

import errno
import os
import re
import shutil
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from jobs import MPI_FOLDER, SAMPLE, Job, assert_same_run, contents, fault, small_config, trained_contents
from shards import random_rows, write_shard
from texts import bert_data

READS = "open read pread stat readdir"


class LoneJob(Job):
    """It may start while others end, so Open MPI needs a folder for it alone."""

    def variables(self, environment):
        return super().variables(environment) | {"OMPI_MCA_orte_tmpdir_base": tempfile.mkdtemp(dir=MPI_FOLDER.name)}


class Interrupted:
    """A run that was killed after its second checkpoint, with all its inputs in one folder, and its unbroken twin."""

    def __init__(self, folder, layout):
        self.folder = folder
        vocabulary = shutil.copy(SAMPLE / "vocab.txt", folder)
        if layout == "rows":
            write_shard(folder / "shards" / "part-0.hdf5", random_rows(20))
        else:
            (folder / "text.txt").write_text("the owl sleeps .\nthe fox runs .\nthe owl eats .\n\n" * 9)
            bert_data("encode", folder / "text.txt", "--tokenizer", vocabulary, "--output", folder / "shards")
        phase = {"train_data": str(folder / "shards"), "sequence_length": 16, "global_batch_size": 4, "steps": 3}
        self.config = small_config() | {"tokenizer": str(vocabulary), "checkpoint": {"every_steps": 1, "keep": 2}}
        self.config["phases"] = [phase | {"learning_rate": 0.01}]
        self.unbroken, self.killed = Job(folder / "unbroken", self.config), Job(folder / "killed", self.config)
        self.unbroken.run()
        kill = fault("mkdir", "global_step_3", signal=signal.SIGKILL)
        self.killed.run(status=-signal.SIGKILL, environment=kill)

    def copy(self, name):
        job = LoneJob(self.folder / name, self.config)
        shutil.copytree(self.killed.output, job.output)
        return job


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    return Interrupted(tmp_path_factory.mktemp("interrupted"), "rows")


@pytest.mark.parametrize("layout", ["rows", "tokens"])
def test_one_error_at_each_read_of_a_resume_changes_no_bit(tmp_path, layout):
    run = Interrupted(tmp_path, layout)
    # The rows' turn covers every file. The tokens' adds only their own reader.
    watched = tmp_path if layout == "rows" else tmp_path / "shards"

    def is_struck(call):
        job, mark = run.copy(str(call)), tmp_path / f"struck-{call}"
        log = job.run(environment=fault(READS, watched, first=call, times=1, mark=mark, errno=errno.EIO))
        assert_same_run(job, run.unbroken)
        assert trained_contents(job.output / "checkpoints") == trained_contents(run.unbroken.output / "checkpoints"), (
            call,
            log,
        )
        assert f"resuming from {job.checkpoint(1, 2)}" in log, (call, log)
        shutil.rmtree(job.folder)
        return mark.exists()

    # A launch spends most of its time waiting for MPI to start.
    with ThreadPoolExecutor(4) as pool:
        struck = []
        while all(struck):
            struck += pool.map(is_struck, range(len(struck) + 1, len(struck) + 13))
    print(f"{sum(struck)} reads were struck")
    assert sum(struck) > 50


def test_an_error_that_lasts_is_the_systems_and_moves_no_file(interrupted):
    places = [("open read", "lease-"), ("stat", "lease-"), ("readdir", "/out"), ("readdir", "phase-1")]
    places += [("stat", "phase-1"), ("read", "trainer_state"), ("pread", "model.safe"), ("open", "optimizer.safe")]
    places += [("pread", ".hdf5"), ("stat", "shards"), ("readdir", "shards"), ("read", "vocab.txt")]

    def check(index, calls, path):
        job = interrupted.copy(f"lasting-{index}")
        before = contents(job.output)
        message = job.error(status=1, environment=fault(calls, path, errno=errno.EIO))
        assert "Input/output error" in message and "damaged" not in message and "Copy" not in message
        after = contents(job.output)
        # A dead job's lease may have been taken over.
        assert {name: data for name, data in before.items() if not name.match("lease-*")}.items() <= after.items()
        job.run()
        assert_same_run(job, interrupted.unbroken)

    # Each spends its time waiting to try again.
    with ThreadPoolExecutor(len(places)) as pool:
        for result in [pool.submit(check, index, *place) for index, place in enumerate(places)]:
            result.result()


def test_shards_that_fail_during_training_cost_no_step_and_the_status_says_why(tmp_path):
    job = Interrupted(tmp_path, "tokens").copy("job")  # token shards are read again in each epoch
    shutil.copytree(tmp_path / "shards", tmp_path / "failing")
    (tmp_path / "link").symlink_to("shards")
    (tmp_path / "next").symlink_to("failing")
    arguments = [f"phases.1.train_data={tmp_path / 'link'}", "phases.1.steps=1e7", "checkpoint.every_steps=0"]
    failing = fault("pread", "/failing/", errno=errno.ESTALE)
    with job.running(*arguments, "--accept-changes", steps=6, ranks=2, environment=failing) as launcher:
        (tmp_path / "next").rename(tmp_path / "link")
        assert "Stale file handle" in launcher.communicate(timeout=120)[1] and launcher.returncode == 1
    assert (job.status()[0], job.cause()) == ("failed", "storage")
    assert job.saved_steps(1)[-1] == job.steps()[-1]["step"] >= 6


def test_a_checkpoint_that_may_not_be_read_is_not_called_damaged(interrupted):
    job = interrupted.copy("forbidden")
    forbidden = fault("open", "global_step_2/model.safe", errno=errno.EACCES)
    assert "Permission denied" in job.error(environment=forbidden)
    assert job.saved_steps(1) == [1, 2]


def test_files_that_nfs_keeps_fail_no_prune_and_no_start(interrupted):
    job = interrupted.copy("nfs")
    phase = job.checkpoint(1, 1).parent
    for folder in ("global_step_1", ".global_step_1.partial", ".global_step_3.partial"):
        (phase / folder).mkdir(exist_ok=True)
        (phase / folder / ".nfs0000000001").write_text("held open")
    assert "WARNING" not in job.run(environment=fault("remove unlinkat", ".nfs", errno=errno.EBUSY))
    assert_same_run(job, interrupted.unbroken)
    assert job.saved_steps(1) == [2, 3]
    assert {path.name for path in phase.glob(".*/*")} == {".nfs0000000001"}
    job.run()
    assert not list(phase.glob(".*"))


@pytest.mark.parametrize("name", ["lease-1.json", "metrics.jsonl"])
def test_a_line_nested_without_end_is_only_a_broken_line(interrupted, name):
    job = interrupted.copy(f"deep-{name}")
    with (job.output / name).open("a" if name == "metrics.jsonl" else "w") as file:
        file.write('{"phase": ' + "[" * 200_000 + "]" * 200_000 + ', "pid": 1}\n')
    os.utime(job.output / name, (0, 0))
    job.run()
    assert_same_run(job, interrupted.unbroken)


def test_a_long_metrics_file_is_not_held_in_memory(job):
    job.config["phases"][1]["steps"] = 10**7
    job.run("--phase", 1)
    metrics = job.output / "metrics.jsonl"
    mebibyte = metrics.read_text() * (2**20 // metrics.stat().st_size)

    def peak_mebibytes_with(history):
        shutil.rmtree(job.checkpoint(2, 0).parent, ignore_errors=True)
        with metrics.open("w") as file:
            # A record to be dropped comes first, so that all the rest must be copied.
            file.writelines(['{"phase":2,"step":1,"loss":9}\n', *[mebibyte] * history])
        with job.running(steps=0) as process:
            while metrics.stat().st_size < history * len(mebibyte) + 1000:
                assert process.poll() is None
                time.sleep(0.01)
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        with metrics.open() as file:
            assert all(file.read(len(mebibyte)) == mebibyte for _ in range(history))
        return int(peak[1]) / 1024

    assert peak_mebibytes_with(60) < peak_mebibytes_with(1) + 20
