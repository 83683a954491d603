"""Runs bert_pretrain as a user would, and reads what it wrote."""

import contextlib
import copy
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BERT_BUILD_DIR", ROOT / "build")).resolve()
PROGRAM = BUILD / "bin" / "bert_pretrain"
SIMULATOR_LIBRARY = BUILD / "lib" / "libgpusim.so"
SAMPLE = ROOT / "data" / "sample"

TIMED = {"slowest_rank", "tflops"}
UNSET = {"OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"}
# Open MPI 4 fails to start if another process of the same user is just removing their common folder.
MPI_FOLDER = tempfile.TemporaryDirectory(prefix="mpi-", ignore_cleanup_errors=True)
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET} | {
    "GPUSIM_LIBRARY": str(SIMULATOR_LIBRARY),
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_orte_tmpdir_base": MPI_FOLDER.name,
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # These spare each start a search for networks, and each failure two seconds of waiting.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    # Several tests run at once. Each job would otherwise take the first cores, and spin on them while it waits.
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


def some(items):
    """The items as a list, which must not be empty: a loop over none, or a comparison of two such, always passes."""
    items = list(items)
    assert items, "nothing was selected"
    return items


def small_config():
    """Two short phases on the sample, with dropout on and batches that no rank count divides."""
    phase = {"steps": 4, "learning_rate": 0.01, "warmup_steps": 1}
    short, long = str(SAMPLE / "seq32"), str(SAMPLE / "seq64")
    return {
        "device": "cpu",
        "threads": 1,
        "self_check": False,
        "tuning": "off",
        "tokenizer": str(SAMPLE / "vocab.txt"),
        "model": {
            "hidden_size": 32,
            "num_hidden_layers": 3,
            "num_attention_heads": 2,
            "intermediate_size": 48,
            "max_position_embeddings": 128,
        },
        "eval": {"max_sequences": 25},
        "phases": [
            phase | {"train_data": short, "eval_data": short, "sequence_length": 32, "global_batch_size": 11},
            phase | {"train_data": long, "eval_data": long, "sequence_length": 64, "global_batch_size": 5},
        ],
    }


def simulated(options=""):
    """The start of a command that runs on simulated GPUs."""
    if not SIMULATOR_LIBRARY.exists():
        pytest.skip("this build has no CUDA")
    return [str(ROOT / "tests/gpusim/run"), *options.split()]


def planted(*plants):
    """The simulator's options for a card on which every launch takes a second, before these plants."""
    return " ".join(f"--plant {plant}" for plant in ("1000000us@.", *plants))


def force(job, record, *names):
    """Makes the job take these candidates wherever the tuning record has one of them, and else the plain path."""
    record = copy.deepcopy(record)
    for choice in record["choices"]:
        offered = [candidate["name"] for candidate in choice["candidates"]]
        choice["chosen"] = next((name for name in names if name in offered), "plain")
    assert set(names) <= {choice["chosen"] for choice in record["choices"]}
    (job.folder / "forced.json").write_text(json.dumps(record))
    job.config["tuning"] = str(job.folder / "forced.json")
    return record


def fault(calls, path="", first=1, times=10**9, rank="", mark="", **effect):
    """An environment in which these calls go wrong, on paths that contain `path`: with a signal, sleep_ms or errno.

    The file `mark` is made when one does.
    """
    settings = {"calls": calls, "path": path, "first": first, "times": times, "rank": rank, "mark": mark}
    settings |= {name: int(value) for name, value in effect.items()}
    variables = {f"FAULT_{name.upper()}": str(value) for name, value in settings.items()}
    return variables | {"LD_PRELOAD": str(BUILD / "lib" / "libfaults.so")}


def run_command(command, status=0, environment=None, cwd=ROOT):
    """Returns all that it printed. `status` may be a tuple of choices."""
    result = subprocess.run(
        list(map(str, command)),
        env=ENVIRONMENT | (environment or {}),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=900,
    )
    assert result.returncode in (status if isinstance(status, tuple) else (status,)), result.stdout
    return result.stdout


class Job:
    """One output_dir and its config, which a test may edit between runs."""

    def __init__(self, folder, config=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.output = folder / "out"
        self.config = copy.deepcopy(config or small_config())

    def command(self, *arguments, ranks=None, gpus=None):
        """`gpus` is the simulator's options, and asks for device=cuda."""
        path = self.folder / "run.yaml"
        path.write_text(yaml.safe_dump(self.config | {"output_dir": str(self.output)}, sort_keys=False))
        launcher = ["mpiexec", "-np", str(ranks)] if ranks else []
        if gpus is not None:
            launcher, arguments = simulated(gpus) + launcher, ("device=cuda", *arguments)
        program = PROGRAM.with_name("bert_finetune") if "task" in self.config else PROGRAM
        return [*launcher, str(program), str(path), *map(str, arguments)]

    def variables(self, environment):
        """Jobs in one folder share a cache of tuned choices, and no others."""
        return {"XDG_CACHE_HOME": str(self.folder / "cache")} | (environment or {})

    def run(self, *arguments, ranks=None, gpus=None, status=0, environment=None):
        """Returns all that the job printed."""
        return run_command(self.command(*arguments, ranks=ranks, gpus=gpus), status, self.variables(environment))

    @contextlib.contextmanager
    def running(self, *arguments, steps=2, environment=None, **options):
        """Gives the process once it has taken this many steps in all."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        variables = ENVIRONMENT | self.variables(environment)
        with subprocess.Popen(self.command(*arguments, **options), env=variables, text=True, **streams) as process:
            try:
                metrics = self.output / "metrics.jsonl"
                while not (metrics.exists() and metrics.read_text().count('"grad_norm"') >= steps):
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.005)
                yield process
            finally:
                process.send_signal(signal.SIGTERM)

    def error(self, *arguments, status=2, **options):
        """Returns the one message with which the job must end."""
        output = self.run(*arguments, status=status, **options)
        messages = [line for line in output.splitlines() if "ERROR (bert_" in line]
        assert len(messages) == 1, output
        return messages[0]

    def records(self):
        return some(json.loads(line) for line in (self.output / "metrics.jsonl").read_text().splitlines())

    def steps(self):
        return some(record for record in self.records() if "loss" in record)

    def evaluations(self):
        return [record for record in self.records() if "eval_mlm_loss" in record]

    def results(self):
        """The records without their timings."""
        return [
            {key: value for key, value in record.items() if "second" not in key and key not in TIMED}
            for record in self.records()
        ]

    def status(self):
        status = self.written("status.json")
        return status["state"], status["phase"], status["step"]

    def written(self, name):
        return json.loads((self.output / name).read_text())

    def cause(self):
        return self.written("status.json")["cause"]

    def checkpoint(self, phase, step):
        return self.output / "checkpoints" / f"phase-{phase}" / f"global_step_{step}"

    def saved_steps(self, phase):
        folder = self.checkpoint(phase, 0).parent
        return sorted(int(path.name.removeprefix("global_step_")) for path in folder.glob("global_step_*"))

    def weights(self, phase, step):
        return load_file(self.checkpoint(phase, step) / "model.safetensors")


def assert_agree(job, other, losses=1e-5, weights=1e-4):
    """The same records and last weights, within these relative bounds."""
    for ours, theirs in zip(job.results(), other.results(), strict=True):
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, rel=losses)
    _, phase, step = other.status()
    ours = job.weights(phase, step)
    for name, expected in other.weights(phase, step).items():
        assert np.linalg.norm(ours[name] - expected) <= weights * np.linalg.norm(expected), name


def assert_same_run(job, unbroken):
    """Finished, with the same bits in the last checkpoint and the same records."""
    state, phase, step = unbroken.status()
    assert job.status() == (state, phase, step) and state == "finished"
    assert trained_contents(job.checkpoint(phase, step)) == trained_contents(unbroken.checkpoint(phase, step))
    assert job.results() == unbroken.results()


def rank_process(launcher, rank):
    """The id of one rank, among the processes that `launcher` started."""
    waiting = [launcher.pid]
    for process in waiting:
        variables = Path(f"/proc/{process}/environ").read_bytes().split(b"\0")
        if {f"OMPI_COMM_WORLD_RANK={rank}".encode(), f"PMI_RANK={rank}".encode()} & set(variables):
            return process
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            waiting += map(int, children.read_text().split())
    raise LookupError(rank)


def warnings(log):
    """Without the one that every fine-tuning run from random weights gives."""
    return [line for line in log.splitlines() if "WARNING" in line and "random weights" not in line]


def contents(folder):
    """Of a folder that must hold a file, or two missing ones would be equal."""
    return {path.relative_to(folder): path.read_bytes() for path in some(filter(Path.is_file, folder.rglob("*")))}


def trained_contents(folder):
    """Without run.json, whose times and commands differ between runs that train alike."""
    return {path: content for path, content in contents(folder).items() if path.name != "run.json"}
