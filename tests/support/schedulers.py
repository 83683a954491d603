"""Stand-ins for PBS and Slurm that start, signal and end a job as the real ones do, and one for the program."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time

import strict_pbs
from jobs import BUILD, ENVIRONMENT, ROOT, run_command

SCRIPTS = ROOT / "scripts" / "jobs"
FAIL_IF_PLANNED = """plan=${0%/*}/../${0##*/}.failures
if [[ -e $plan ]] && (($(<"$plan") > 0)); then
  echo $(($(<"$plan") - 1)) > "$plan"; echo "Socket timed out on send/recv operation" >&2; exit 1
fi
"""
# A launcher takes these options and no others. It starts two ranks, or four for Polaris.
LAUNCHER = """echo "$*" > launch
while [[ $1 != */bert_pretrain ]]; do [[ $1 =~ ^({options})$ ]] || {{ echo "bad option $1"; exit 64; }}; shift; done
exec {start} "$@"
"""
SRUN_OPTIONS = r"--kill-on-bad-exit=1|--export=ALL|--cpus-per-task=[0-9]+|--mpi=pmix"
PALS_OPTIONS = r"-n|--ppn|[0-9]+|--cpu-bind|list:[0-9:-]+|--no-transfer"
SQUEUE = """[[ $* == "--noheader --jobs $JOB --format %e" ]] || { echo "Invalid job id specified" >&2; exit 1; }
[[ -z $SQUEUE_STATES ]] || exit 0
if [[ $END_TIME =~ ^[0-9]+$ && $SLURM_TIME_FORMAT != %s ]]; then date -d "@$END_TIME" +%FT%T; else echo "$END_TIME"; fi
"""
# Requeueing a running job ends it, and so scontrol itself.
SCONTROL = """[[ $* == "requeue $JOB" ]] || { echo "Invalid job id specified" >&2; exit 1; }
echo >> requeued; kill -TERM 0
"""
PROGRAM = """case $* in
  --version) echo "MPI: Open MPI v4.1.4"; exit ;;
  --count-gpus) echo "${GPUS:-0}"; exit ;;
  *--print-output-dir) [[ ${OPEN_STATUS:-0} == 0 ]] && echo out; exit "${OPEN_STATUS:-0}" ;;
esac
printf '%s\\0' "$@" > arguments
env -0 > variables
save() { mkdir -p "out/checkpoints/phase-1/global_step_$1"; }
status() {
  printf '{\\n  "state": "%s",\\n  "reason": "",\\n  "cause": "%s"\\n}\\n' "$1" "$2" > out/.status
  mv out/.status out/status.json
}
# Trains until a signal, and takes a moment to save.
await_signal() {
  trap 'asked=1' USR1 TERM; status running; touch started
  until ((asked)); do command -p sleep 0.02; done
  command -p sleep 0.2; save 1; status paused signal
}
eval "$BEHAVIOUR"
"""


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


def signal_session(session, number):
    """Only the processes of a session that a test started."""
    for process in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(process) == session:
                os.kill(process, number)


class Scheduler:
    """With `real`, the jobs train. Otherwise the program is a stand-in, which does what each job's `behaviour` says."""

    def __init__(self, folder, real):
        self.folder = folder / "work $(dir)"
        self.build = BUILD if real else self.folder / "build"
        self.config = self.folder / "run.yaml"
        self.real_launcher = shutil.which("mpiexec") if real else None
        self.site_variables = {"PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}", "HOME": str(self.folder)}
        self.command("sleep", 'echo "$1" >> waits')
        (self.folder / ".bash_profile").write_text(f"PATH={shlex.quote(self.site_variables['PATH'])}\n")
        self.config.write_text("first: version\n")
        if not real:
            write_script(self.build / "bin/bert_pretrain", PROGRAM)

    def command(self, name, body):
        write_script(self.folder / "bin" / name, body)

    def launcher(self, options, ranks):
        start = f"{self.real_launcher} -np {ranks}" if self.real_launcher else ""
        return LAUNCHER.format(options=options, start=start)

    def fail(self, command, times):
        (self.folder / f"{command}.failures").write_text(str(times))

    def read(self, name):
        return (self.folder / name).read_text()

    def arguments(self):
        """Those of the stand-in's last launch."""
        return self.read("arguments").split("\0")[:-1]

    def variables(self):
        return dict(line.split("=", 1) for line in self.read("variables").split("\0")[:-1])

    def execute(self, command, variables, cwd, script_name=b"", meanwhile=None):
        """In a session of its own, which ends with its leader."""
        log = self.folder / "job.log"
        with log.open("w") as output:
            streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
            variables = ENVIRONMENT | self.site_variables | variables
            self.leader = subprocess.Popen(command, env=variables, cwd=cwd, start_new_session=True, **streams)
        try:
            self.leader.stdin.write(script_name)
            self.leader.stdin.close()
            if meanwhile:
                meanwhile()
            self.status = self.leader.wait(120)
        finally:
            signal_session(self.leader.pid, signal.SIGKILL)
        self.log = log.read_text()

    def await_start(self):
        wait_until((self.folder / "started").exists)

    def signal(self, number):
        signal_session(self.leader.pid, number)


class Pbs(Scheduler):
    def __init__(self, folder, site="plain", real=False):
        super().__init__(folder, real)
        self.site = site
        (self.folder / "server.json").write_text(json.dumps({"site": site, "jobs": []}))
        for name in ("qsub", "qstat"):
            words = [sys.executable, "-IS", strict_pbs.__file__, str(self.folder), name]
            self.command(name, f'exec {shlex.join(words)} "$@"')
        if site == "polaris":
            self.command("mpiexec", self.launcher(PALS_OPTIONS, 4))
        elif not real:
            self.command("mpiexec", self.launcher(".*", 2))
        self.nodes = ["localhost"] * 2

    def jobs(self):
        return json.loads(self.read("server.json"))["jobs"]

    def alter(self, attributes):
        """As qalter or the server would, for the newest job."""
        jobs = self.jobs()
        jobs[-1]["attributes"] |= attributes
        (self.folder / "server.json").write_text(json.dumps({"site": self.site, "jobs": jobs}))

    def edited_script(self, directives):
        """A user's copy of openmpi.pbs, with these in place of its select and place."""
        text = re.sub(r"#PBS -l select.*\n.*place.*\n", directives + "\n", (SCRIPTS / "openmpi.pbs").read_text())
        (self.folder / "my job.pbs").write_text(text)
        return self.folder / "my job.pbs"

    def submit(self, *options, script=None, listed="", **variables):
        """`variables` are passed by name, and `listed` is added to -v as it is."""
        script = script or SCRIPTS / ("polaris.pbs" if self.site == "polaris" else "openmpi.pbs")
        variables = {"CONFIG": str(self.config), "BERT_HOME": str(ROOT), "BERT_BUILD_DIR": str(self.build)} | variables
        command = [self.folder / "bin/qsub", *options, "-v", ",".join(variables) + listed, script]
        return run_command(command, 0, self.site_variables | variables, self.folder)

    def run(self, behaviour="", seconds=None, environment=None, meanwhile=None):
        """Runs the newest job, with these seconds left. Returns the attributes of the job that it submitted, if any."""
        job, count = self.jobs()[-1], len(self.jobs())
        walltime = strict_pbs.seconds_of(job["attributes"]["Resource_List.walltime"])
        self.deadline = int(time.time()) + (walltime - 30 if seconds is None else seconds)
        start, runs = ("start_time", "start_count") if self.site == "torque" else ("stime", "run_count")
        runs_before = int(job["attributes"].get(runs, 0))
        self.alter({"job_state": "R", start: self.deadline - walltime, runs: str(runs_before + 1)})
        copy = self.folder.parent / f"{job['id']}.SC"
        copy.write_text(job["script"])
        copy.chmod(0o700)
        (self.folder / "nodes").write_text("".join(f"{name}\n" for name in self.nodes))
        variables = job["variables"] | {"PBS_JOBID": job["id"], "PBS_JOBNAME": job["attributes"]["Job_Name"]}
        variables |= {"PBS_NODEFILE": str(self.folder / "nodes"), "BEHAVIOUR": behaviour} | (environment or {})
        # The user's shell reads the script's name from a pipe. Torque can be set to put exec before it.
        line = f"{'exec ' if self.site == 'torque' else ''}{shlex.quote(str(copy))}\n"
        self.execute(["bash"], variables, "/", line.encode(), meanwhile)
        copy.unlink()
        assert len(self.jobs()) <= count + 1
        return self.jobs()[-1]["attributes"] if len(self.jobs()) > count else None

    def qsig(self, number):
        """PBS Pro signals every process of the job. Torque's manual promises only the session's leader."""
        if self.site == "torque":
            self.leader.send_signal(number)
        else:
            self.signal(number)


class Slurm(Scheduler):
    def __init__(self, folder, real=False):
        super().__init__(folder, real)
        self.command("squeue", FAIL_IF_PLANNED + SQUEUE)
        self.command("scontrol", FAIL_IF_PLANNED + SCONTROL)
        self.command("srun", "[[ $1 != --mpi=list ]] || exec echo pmix >&2\n" + self.launcher(SRUN_OPTIONS, 2))

    def submit(self, *arguments, script=SCRIPTS / "slurm.sbatch"):
        self.words = [str(script), str(self.config), *arguments]
        self.restarts = 0

    def run(self, behaviour="", seconds=3600, environment=None, meanwhile=None):
        """Returns True if the job requeued itself, and otherwise None."""
        requeued = self.folder / "requeued"
        requeued.unlink(missing_ok=True)
        self.deadline = int(time.time()) + seconds
        variables = {"BERT_HOME": str(ROOT), "BERT_BUILD_DIR": str(self.build), "BEHAVIOUR": behaviour}
        variables |= {"SLURM_JOB_ID": "7", "JOB": "7", "SLURM_NTASKS": "2", "END_TIME": str(self.deadline)}
        variables |= {"SLURM_RESTART_COUNT": str(self.restarts)} if self.restarts else {}
        self.execute(["bash", *self.words], variables | (environment or {}), self.folder, meanwhile=meanwhile)
        self.restarts += 1
        assert not requeued.exists() or requeued.read_text() == "\n"
        return requeued.exists() or None
