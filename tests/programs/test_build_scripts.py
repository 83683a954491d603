"""How many compilers the scripts start, and what the scripts may overwrite."""

import os
import subprocess
import sys
import tarfile

import pytest
from jobs import ENVIRONMENT, ROOT, run_command
from schedulers import write_script

SCRIPTS = ROOT / "scripts"
GIB = 1 << 30
USER = "sys/fs/cgroup/user.slice"


def job_count(top, cores=128, memory_gib=500, files=None, before=":"):
    """On a machine whose /proc and /sys are in `top`. nproc obeys OMP_NUM_THREADS."""
    files = {"proc/meminfo": f"MemAvailable:   {memory_gib << 20} kB"} | (files or {})
    groups = "4:memory:/user.slice/login\n3:cpu,cpuacct:/user.slice/login\n2:pids:/user.slice\n0::/user.slice/login"
    for name, text in ({"proc/self/cgroup": groups} | files).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{text}\n")
    command = [
        "bash",
        "-euo",
        "pipefail",
        "-c",
        f'source "$0"; {before}; job_count "$1"',
        SCRIPTS / "job_count.sh",
        top,
    ]
    return int(run_command(command, environment={"OMP_NUM_THREADS": str(cores)}))


@pytest.mark.parametrize(("cores", "memory_gib", "jobs"), [(2, 24, 2), (128, 500, 8), (16, 7, 3), (4, 1, 1)])
def test_the_machine_bounds_the_jobs(tmp_path, cores, memory_gib, jobs):
    assert job_count(tmp_path, cores, memory_gib) == jobs


@pytest.mark.parametrize(
    ("files", "jobs"),
    [
        ({f"{USER}/memory.max": 8 * GIB, f"{USER}/login/memory.max": "max"}, 4),
        ({f"{USER}/login/memory.high": 6 * GIB}, 3),
        ({f"{USER}/pids.max": 128, f"{USER}/pids.current": 100}, 3),
        ({f"{USER}/pids.max": 128, f"{USER}/pids.current": 130}, 1),
        ({f"{USER}/cpu.max": "400000 100000"}, 4),
        ({f"{USER}/cpu.max": "max 100000", f"{USER}/pids.max": "max"}, 8),
        ({"sys/fs/cgroup/memory.max": 4 * GIB}, 2),
        ({"sys/fs/cgroup/memory/user.slice/memory.limit_in_bytes": 10 * GIB}, 5),
        ({"sys/fs/cgroup/memory/memory.limit_in_bytes": 9223372036854771712}, 8),
        ({"sys/fs/cgroup/pids/user.slice/pids.max": 48}, 6),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": 300000, "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000}, 3),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": -1, "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000}, 8),
    ],
)
def test_so_do_control_groups(tmp_path, files, jobs):
    assert job_count(tmp_path, files=files) == jobs


def test_so_does_ulimit_less_the_threads_that_run(tmp_path):
    """A real limit this low would stop the test itself."""
    threads = {f"proc/{process}/task/{thread}/stat": "" for process in (1, 2) for thread in range(44)}
    assert job_count(tmp_path, files=threads, before="ulimit() { echo 128; }") == 5


@pytest.mark.parametrize("chosen", ["", "40"])
def test_the_build_takes_that_count_unless_told_another(tmp_path, chosen):
    write_script(tmp_path / "cmake", 'echo "$*"')
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "BERT_NO_INSTALL": "1", "OMP_NUM_THREADS": "128"}
    text = run_command([SCRIPTS / "build.sh"], environment=variables | {"CMAKE_BUILD_PARALLEL_LEVEL": chosen})
    assert int(text.split("--parallel ")[1]) in ([40] if chosen else range(1, 9))


def attempt(folder, *command):
    """With no build, so that a script that accepts its output goes no further."""
    variables = ENVIRONMENT | {"BERT_BUILD_DIR": str(folder / "absent"), "BERT_NO_INSTALL": "1"}
    result = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 2
    return result.stderr


@pytest.mark.parametrize(
    "command",
    [
        [SCRIPTS / "gpu_check.sh", "--report"],
        [SCRIPTS / "bundle.sh", "--no-build", "--output"],
        [sys.executable, SCRIPTS / "plot_run.py", "run", "--output"],
        [sys.executable, SCRIPTS / "scaling.py", "run.yaml", "--output"],
    ],
    ids=["report", "bundle", "plot", "scaling"],
)
def test_an_output_replaces_no_file_of_the_user_s(tmp_path, command):
    (tmp_path / "notes").write_text("mine")
    assert "notes exists, and is not" in attempt(tmp_path, *command, "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_it_may_replace_its_own(tmp_path):
    (tmp_path / "report").write_text("gpu_check.sh on a node\n")
    assert "is missing" in attempt(tmp_path, SCRIPTS / "gpu_check.sh", "--report", "report")
    (tmp_path / "figure").write_bytes(b"\x89PNG\r\n")
    assert "run cannot be read" in attempt(tmp_path, sys.executable, SCRIPTS / "plot_run.py", "run", "--output=figure")
    for name, message in [("bert_pretrain", "is missing"), ("other", "not an earlier bundle")]:
        with tarfile.open(tmp_path / "bundle", "w:xz") as bundle:
            bundle.add(SCRIPTS / "gpu_check.sh", f"{name}/scripts/gpu_check.sh")
        assert message in attempt(tmp_path, SCRIPTS / "bundle.sh", "--no-build", "--output", "bundle")
