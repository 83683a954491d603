"""The job scripts, against stand-ins for the schedulers' commands. Each job trains for real."""

import os
import shutil
import signal
import time

import pytest
from jobs import BUILD, ROOT, assert_same_run, fault, run_command, simulated

SCRIPTS = ROOT / "scripts" / "jobs"
QSTAT = """cat <<EOF
Job Id: 7.server
    Account_Name = project one
    Resource_List.filesystems = home:eagle
    Resource_List.select = 1:ncpus=2:mpi
\tprocs=2
    Resource_List.walltime = 08:09:00
    stime = $(date -d "@$((END_TIME - 8 * 3600 - 9 * 60))" '+%a %b %e %T %Y')
EOF"""


class Scheduler:
    """Runs a script as one job. A stand-in for a launcher starts two ranks, whatever it is asked for."""

    def __init__(self, job, script):
        self.job = job
        self.script = SCRIPTS / script
        self.folder = job.folder / "work $(dir)"
        (self.folder / "bin").mkdir(parents=True)
        (self.folder / "nodes").write_text("localhost\nlocalhost\n")
        self.config = job.command()[1]
        self.jobs = 0
        launch = 'echo "$*" > launch; while [[ $1 != */bert_pretrain ]]; do shift; done\n'
        launch += f'exec {shutil.which("mpiexec")} -np $RANKS "$@"'
        stand_ins = {
            "qstat": QSTAT,
            "qsub": 'printf "%s\\n" "$@" > submitted; echo -n "$CONFIG" > next_config',
            "squeue": "echo $END_TIME",
            "scontrol": 'printf "%s\\n" "$@" > submitted',
            "srun": f"[[ $1 != --mpi=list ]] || exec echo pmix\n{launch}",
        } | ({"mpiexec": launch} if script == "polaris.pbs" else {})
        for name, body in stand_ins.items():
            (self.folder / "bin" / name).write_text(f"#!/bin/bash\n{body}\n")
            (self.folder / "bin" / name).chmod(0o755)

    def run(self, *overrides, seconds=3600, status=0, environment=None):
        """Returns the arguments with which the next job was submitted, if one was."""
        submitted = self.folder / "submitted"
        submitted.unlink(missing_ok=True)
        variables = {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "BERT_HOME": str(ROOT),
            "BERT_BUILD_DIR": str(BUILD),
            "END_TIME": str(int(time.time()) + seconds),
            "RANKS": "4" if self.script.name == "polaris.pbs" else "2",
        }
        arguments = []
        if self.script.suffix == ".pbs":
            variables |= {"CONFIG": self.config, "OVERRIDES": " ".join(overrides), "PBS_JOBID": f"{self.jobs}.server"}
            variables |= {"PBS_O_WORKDIR": str(self.folder), "PBS_NODEFILE": "nodes", "PBS_O_QUEUE": "prod"}
            variables |= {"PBS_JOBNAME": "bert"}
        else:
            variables |= {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_RESTART_COUNT": str(self.jobs)}
            arguments = [self.config, *overrides]
        self.log = run_command(["bash", self.script, *arguments], status, variables | (environment or {}), self.folder)
        self.jobs += 1
        if (self.folder / "next_config").exists():
            self.config = (self.folder / "next_config").read_text()
        return submitted.read_text().splitlines() if submitted.exists() else None


@pytest.mark.parametrize("script", ["polaris.pbs", "openmpi.pbs", "slurm.sbatch"])
def test_a_run_goes_on_past_a_time_limit_to_its_end(job, script):
    job.config["phases"][0]["steps"] = 60
    scheduler = Scheduler(job, script)
    submitted = scheduler.run(seconds=8, environment=fault("write", "metrics.jsonl", sleep_ms=200))
    assert (job.status()[0], job.cause()) == ("paused", "deadline")
    if script == "slurm.sbatch":
        assert submitted == ["requeue", "7"]
    else:
        wanted = {"select=1:ncpus=2:mpiprocs=2", "walltime=08:09:00", "project one", "prod", "depend=afterany:0.server"}
        assert wanted <= set(submitted) and submitted[-1] == str(scheduler.script)
    if script == "polaris.pbs":
        assert "-n 4 --ppn 4 --cpu-bind list:24-31:16-23:8-15:0-7" in (scheduler.folder / "launch").read_text()

    (job.folder / "run.yaml").write_text("edited: while the next job waited")
    assert scheduler.run() is None and "the run is finished" in scheduler.log
    assert job.status() == ("finished", 2, 4)


def test_only_progress_earns_another_job(job):
    scheduler = Scheduler(job, "slurm.sbatch")
    assert scheduler.run(seconds=0, status=1) is None and "saved no new checkpoint" in scheduler.log
    crash = fault("write", "metrics.jsonl", first=7, signal=signal.SIGKILL)
    assert scheduler.run(status=(9, 137), environment=crash) == ["requeue", "7"]
    crash = fault("write", "metrics.jsonl", signal=signal.SIGKILL)
    assert scheduler.run(status=(9, 137), environment=crash) is None


def test_a_pause_on_request_or_a_fault_that_needs_a_person_ends_the_chain(job):
    scheduler = Scheduler(job, "openmpi.pbs")
    assert scheduler.run("--stop-after", "2") is None and "paused on request" in scheduler.log
    assert scheduler.run("bogus=1", status=2) is None
    diverging = ["phases.2.learning_rate=1e30", "phases.2.steps=50"]
    assert scheduler.run(*diverging, status=3) is None and job.saved_steps(1) == [2, 4]


def test_the_local_script_starts_a_rank_for_each_visible_gpu(job):
    command = [*simulated("--gpus 3"), SCRIPTS / "local.sh", *job.command("device=auto", "--stop-after", 1)[1:]]
    assert "ranks: 2 | device: cuda" in run_command(command, environment={"CUDA_VISIBLE_DEVICES": "0,2"})


def test_the_local_script_takes_the_cpu_without_one(job, unbroken):
    run_command([SCRIPTS / "local.sh", *job.command()[1:]], environment={"CUDA_VISIBLE_DEVICES": ""})
    assert_same_run(job, unbroken)
