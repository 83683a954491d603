"""The job scripts, against strict stand-ins for the schedulers. Each job here trains for real."""

import json
import os
import signal
import subprocess

import pytest
from jobs import ENVIRONMENT, assert_same_run, fault, run_command, simulated
from schedulers import SCRIPTS, Pbs, Slurm, signal_session, wait_until

KINDS = ["polaris", "plain", "slurm"]


def submitted(job, kind, *overrides):
    scheduler = Slurm(job.folder, real=True) if kind == "slurm" else Pbs(job.folder, kind, real=True)
    scheduler.config = job.command()[1]
    if kind == "slurm":
        scheduler.submit(*overrides)
    else:
        scheduler.submit("-A", "project one", OVERRIDES=" ".join(overrides))
    return scheduler


def await_steps(job):
    metrics = job.output / "metrics.jsonl"
    wait_until(lambda: metrics.exists() and metrics.read_text().count('"grad_norm"') >= 2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_goes_on_past_a_time_limit_to_its_end(job, kind):
    job.config["phases"][0]["steps"] = 60
    scheduler = submitted(job, kind)
    assert scheduler.run(seconds=8, environment=fault("write", "metrics.jsonl", sleep_ms=200)), scheduler.log
    assert (job.status()[0], job.cause()) == ("paused", "deadline")
    if kind == "polaris":
        assert "-n 4 --ppn 4 --cpu-bind list:24-31:16-23:8-15:0-7" in scheduler.read("launch")

    (job.folder / "run.yaml").write_text("edited: while the next job waited")
    assert scheduler.run() is None and "the run is finished" in scheduler.log
    assert job.status() == ("finished", 2, 4) and scheduler.status == 0


def test_only_progress_earns_another_job(job):
    slurm = submitted(job, "slurm")
    assert slurm.run(seconds=0) is None and "saved no new checkpoint" in slurm.log and slurm.status == 1
    assert slurm.run(environment=fault("write", "metrics.jsonl", first=7, signal=signal.SIGKILL))
    assert slurm.run(environment=fault("write", "metrics.jsonl", signal=signal.SIGKILL)) is None
    assert slurm.status in (9, 137)


def test_a_pause_on_request_or_a_fault_that_needs_a_person_ends_the_chain(job):
    pbs = submitted(job, "plain", "--stop-after", "2")
    assert pbs.run() is None and "paused on request" in pbs.log and pbs.status == 0
    pbs.submit(OVERRIDES="bogus=1")
    assert pbs.run() is None and pbs.status == 2
    pbs.submit(OVERRIDES="phases.2.learning_rate=1e30 phases.2.steps=50")
    assert pbs.run() is None and pbs.status == 3 and job.saved_steps(1) == [2, 4]


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_qsig_and_qdel_pause_the_run_and_end_the_chain(endless, number):
    pbs = submitted(endless, "plain")
    # The scripts' own wait before Open MPI kills, which the other tests turn off.
    delay = {"OMPI_MCA_odls_base_sigkill_timeout": ""}
    assert pbs.run(environment=delay, meanwhile=lambda: (await_steps(endless), pbs.qsig(number))) is None
    state, _, step = endless.status()
    assert (state, endless.cause(), endless.saved_steps(1)) == ("paused", "signal", [step])
    assert "paused on request" in pbs.log


def test_the_local_script_starts_a_rank_for_each_visible_gpu(job):
    command = [*simulated("--gpus 3"), SCRIPTS / "local.sh", *job.command("device=auto", "--stop-after", 1)[1:]]
    assert "ranks: 2 | device: cuda" in run_command(command, environment={"CUDA_VISIBLE_DEVICES": "0,2"})


def test_the_local_script_takes_the_cpu_without_one(job, unbroken):
    run_command([SCRIPTS / "local.sh", *job.command()[1:]], environment={"CUDA_VISIBLE_DEVICES": ""})
    assert_same_run(job, unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_a_terminal_s_signals_leave_the_local_script_time_to_save(endless, number):
    """Here mpiexec would kill the ranks at once, and the save takes a while."""
    slow_save = fault("rename", "/checkpoints", sleep_ms=300)

    def start_as_a_terminal_would():
        os.setsid()
        for each in (signal.SIGINT, signal.SIGHUP):
            signal.signal(each, signal.SIG_DFL)

    command = [SCRIPTS / "local.sh", *endless.command()[1:]]
    variables = ENVIRONMENT | slow_save | {"CUDA_VISIBLE_DEVICES": ""}
    with subprocess.Popen(
        command, env=variables, stdin=subprocess.DEVNULL, preexec_fn=start_as_a_terminal_would
    ) as run:
        try:
            await_steps(endless)
        finally:
            signal_session(run.pid, number)
    assert run.returncode == (-number if number == signal.SIGKILL else 0)
    wait_until(lambda: not list(endless.output.glob("lease-*")))
    assert (endless.status()[0], endless.cause()) == ("paused", "signal")


def test_the_local_script_outlives_the_reader_of_its_output(job, unbroken):
    command = ["bash", "-o", "pipefail", "-c", '"$@" 2>&1 | true', "-", SCRIPTS / "local.sh", *job.command()[1:]]
    run_command(command, environment={"CUDA_VISIBLE_DEVICES": ""})
    assert_same_run(job, unbroken)


@pytest.mark.parametrize("flags", [[], ["--allow-singleton"]])
def test_one_task_under_plain_srun_trains(job, unbroken, flags):
    """With these variables and no PMIx server, Open MPI 4 aborts as it starts."""
    step = {"SLURM_JOBID": "7", "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEPID": "0"}
    step |= {"SLURM_NODELIST": "localhost", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2" if flags else "1"}
    job.run(*flags, environment=step)
    assert_same_run(job, unbroken)


@pytest.mark.parametrize("kind", ["plain", "slurm"])
def test_later_jobs_read_the_recorded_config_and_accept_no_changes(job, kind):
    """Applied twice, the null would take the second source too."""
    sources = [{"name": name, "path": job.config["phases"][0]["train_data"], "weight": 1} for name in "abc"]
    job.config["phases"][0] |= {"train_data": sources, "steps": 9}
    job.run("--stop-after", 1, "seed=1")
    scheduler = submitted(job, kind, "--accept-changes", "seed=7", "phases.1.train_data.1=null")
    killed = fault("write", "metrics.jsonl", first=3, signal=signal.SIGKILL)
    job.config["checkpoint"] = {"every_steps": 1}
    job.command()
    assert scheduler.run(environment=killed), scheduler.log
    [copy] = (job.output / "jobs").iterdir()
    config = job.written("run.json")["launches"][1]["config"]
    assert json.loads(copy.read_text().split("\n", 1)[1]) == config and config["seed"] == 7

    assert scheduler.run(environment=killed) and "--accept-changes no longer holds" in scheduler.log
    assert job.written("run.json")["launches"][2]["config"] == config
    copy.write_text(copy.read_text().replace('"seed": 7', '"seed": 8'))
    assert scheduler.run() is None and scheduler.status == 2 and "seed: 7 -> 8" in scheduler.log

    # Submitted by hand, the copy is a config like any other.
    scheduler.config = copy
    words = ["--accept-changes", "seed=9"]
    scheduler.submit(*words) if kind == "slurm" else scheduler.submit(OVERRIDES=" ".join(words))
    assert scheduler.run() is None and job.status() == ("finished", 2, 4)
    assert job.written("run.json")["launches"][-1]["config"]["seed"] == 9 and '"seed": 8' in copy.read_text()
