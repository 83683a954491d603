"""gpu_check.sh and its bundle, rehearsed on the simulator."""

import re
import subprocess
import sys
import tarfile
import time

import pytest
from jobs import ENVIRONMENT, ROOT, run_command, simulated

CHECK = ROOT / "scripts/gpu_check.sh"


def verdicts(report):
    return dict(re.findall(r"^(\S+) +\d+ s  (.*)$", report.read_text().split("== summary")[1], re.MULTILINE))


def stand_in(folder, name, script):
    """Options for run_command under which this script is the tool of that name."""
    (folder / name).write_text(f"#!/bin/bash\n{script}\n")
    (folder / name).chmod(0o755)
    return {"environment": {"PATH": f"{folder}:{ENVIRONMENT['PATH']}"}, "cwd": folder}


def test_it_goes_on_after_a_failure_and_a_hang(tmp_path):
    command = [*simulated("--inject nccl-hang:from=1"), CHECK, "--small", "--limit", 5]
    options = stand_in(tmp_path, "ncu", "exit 3")
    text = run_command([*command, "nccl", "ncu", "sanitizer"], status=1, **options)
    found = verdicts(tmp_path / "gpu-report.txt")
    assert found == {"nccl": "TIMED OUT", "sanitizer": "skipped", "ncu": "FAILED with status 1"}
    assert re.search(r"For the rest: .* nccl$", text, re.MULTILINE)


def test_stages_past_the_total_are_named_and_not_run(tmp_path):
    text = run_command([*simulated(), CHECK, "--total", 5], status=1, cwd=tmp_path)
    found = verdicts(tmp_path / "gpu-report.txt")
    assert list(found)[:3] == ["large-128", "parity", "large-512"] and set(found.values()) == {"NOT RUN"}
    assert " ".join(found) in text


def test_a_line_reaches_the_report_while_its_stage_still_runs(tmp_path):
    stand_in(tmp_path, "python", '[[ $1 == -c ]] || { echo "an early line"; sleep 600; }')
    environment = ENVIRONMENT | {"PYTHON": str(tmp_path / "python")}
    report = tmp_path / "gpu-report.txt"
    with subprocess.Popen([*simulated(), CHECK, "large-128"], env=environment, cwd=tmp_path) as process:
        while process.poll() is None and not (report.exists() and "an early line" in report.read_text()):
            time.sleep(0.05)
        process.terminate()
    assert process.returncode == 130 and report.read_text().endswith("an early line\n")


def test_with_no_gpu_the_op_tests_do_not_pass_by_running_nothing(tmp_path):
    assert "did not run" in run_command([*simulated("--gpus 0"), CHECK, "ops"], status=1, cwd=tmp_path)


@pytest.mark.parametrize(
    ("card", "precision", "batches"),
    [("sm_75", "fp16", [128, 32]), ("sm_80 --memory 24G", "bf16", [128, 32]), ("sm_90", "bf16", [1024, 512])],
)
def test_the_headline_s_precision_and_batch_come_from_the_card(tmp_path, card, precision, batches):
    stand_in(tmp_path, "python", '[[ $1 == -c ]] || echo "result: $*"')
    command = [*simulated(f"--card {card}"), CHECK, "large-128", "large-512"]
    summary = run_command(command, environment={"PYTHON": str(tmp_path / "python")}, cwd=tmp_path).split("summary")[-1]
    assert re.findall(r"--batch (\d+) --precision (\w+)", summary) == [(str(size), precision) for size in batches]


def test_the_headline_and_the_comparison_with_pytorch_on_a_t4(tmp_path):
    command = [*simulated("--card sm_75"), CHECK, "--small", "--limit", 600, "large-128", "parity"]
    text = run_command(command, environment={"PYTHON": sys.executable, "TORCH_COMPILE_DISABLE": "1"}, cwd=tmp_path)
    summary = text.split("== summary")[1]
    speeds = re.findall(r"^length 128, (.*): [\d.]+ sequences/s", summary, re.MULTILINE)
    assert speeds == ["ours tuned", "PyTorch on cpu, compiled", "ours plain"]
    assert "in our fp16" in summary and re.search(r"a layer of .* agrees with the CPU", summary)


def test_modernbert_is_timed_at_both_lengths_and_compared_with_pytorch(tmp_path):
    stages = ["modernbert-1024", "modernbert-parity", "modernbert-8192"]
    command = [*simulated("--card sm_90"), CHECK, "--small", "--limit", 600, *stages]
    text = run_command(command, environment={"PYTHON": sys.executable}, cwd=tmp_path)
    assert verdicts(tmp_path / "gpu-report.txt") == dict.fromkeys(stages, "passed")
    timed = re.findall(r"^ModernBERT-(\w+) at length (\d+): [1-9]\d* tokens/s, [\d.]+% of the peak", text, re.MULTILINE)
    assert timed == [(size, length) for length in ("1024", "8192") for size in ("base", "large")]
    assert re.search(r"^layers.attn.Wqkv.weight, K +\S+e-0[23] ", text, re.MULTILINE)


def test_the_comparison_names_a_wrong_gradient(tmp_path):
    """This Python spoils our side's result just before the comparison."""
    name = "encoder.layer.0.output.LayerNorm.weight"
    (tmp_path / "spoil.py").write_text(
        "from safetensors.numpy import load_file, save_file\n"
        "path = 'step/checkpoints/phase-1/global_step_1/optimizer.safetensors'\n"
        "moments = {name: values.copy() for name, values in load_file(path).items()}\n"
        f"moments['exp_avg.bert.{name}'] *= 1.2\n"
        "save_file(moments, path)\n"
    )
    stand_in(tmp_path, "python", f'[[ $1 == -c ]] || {sys.executable} {tmp_path}/spoil.py\nexec {sys.executable} "$@"')
    command = [*simulated(), CHECK, "--small", "--limit", 600, "parity"]
    text = run_command(command, status=1, environment={"PYTHON": str(tmp_path / "python")}, cwd=tmp_path)
    assert "DISAGREE with PyTorch: layers.output.LayerNorm.weight\n" in text


def test_the_sanitizer_is_given_real_lengths_and_tests_to_run(tmp_path):
    script = """
        echo '========= COMPUTE-SANITIZER'
        echo "$*" >>"$0.calls"
        [[ $6 == memcheck ]] || exit 0
        shift 10
        [[ $1 == */unit_tests ]] && exec "$@" --gtest_output=json:"$0.json"
        exec "$@" --hidden 64 --vocabulary 100 --parameters 1000 >>"$0.txt"  # the full width would take minutes
    """
    options = stand_in(tmp_path, "compute-sanitizer", script)
    run_command([*simulated(), CHECK, "--limit", 600, "sanitizer"], **options)
    calls, tests, kernels = ((tmp_path / f"compute-sanitizer.{end}").read_text() for end in ("calls", "json", "txt"))
    assert re.findall(r"--tool (\w+) .*/(gpu_bench|unit_tests) ", calls) == [
        (tool, program) for program in ("gpu_bench", "gpu_bench", "unit_tests") for tool in ("memcheck", "racecheck")
    ]
    assert "--hidden" not in calls and "--head-size" not in calls
    assert all(f"ran attention {length} backward" in kernels for length in (128, 509, 512))
    assert all(f"ran {name} backward" in kernels for name in ("attention 509 local", "residual_norm", "gate"))
    assert all(name in tests for name in ("GradientCheckpointing", "SharpWeights", "MatchTheReference"))


# Laid out as Nsight Compute 2025.3 prints it.
NCU_TABLE = """==PROF== Connected to process 7 (gpu_bench)
"ID","Process ID","Process Name","Host Name","Kernel Name","Context","Stream","Block Size","Grid Size","Device","CC",\
"gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed","gpu__time_duration.sum","launch__registers_per_thread",\
"sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed","sm__throughput.avg.pct_of_peak_sustained_elapsed",\
"sm__warps_active.avg.pct_of_peak_sustained_active"
"","","","","","","","","","","","%","ns","register/thread","%","%","%"
"0","7","gpu_bench","node","flash_attend","1","7","(128, 1, 1)","(64, 1, 1)","0","9.0",\
"22.19","31,872","96","40","77.67","83.84"
"""
NCU_REFUSAL = "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission to access NVIDIA GPU Performance Counters"


@pytest.mark.parametrize(
    ("log", "verdict", "line"),
    [
        (NCU_TABLE, "passed", "flash_attend 31.9 22 78 40 84 96"),
        (NCU_REFUSAL, "skipped", "counters: ERR_NVGPUCTRPERM"),
        ("==ERROR== Failed to initialize the profiler: LibraryNotLoaded", "skipped", "LibraryNotLoaded"),
        ("==WARNING== No kernels were profiled.", "FAILED with status 1", "No kernels were profiled"),
    ],
    ids=["table", "permission", "sandbox", "nothing"],
)
def test_ncu_gives_a_table_or_a_reason(tmp_path, log, verdict, line):
    (tmp_path / "ncu.log").write_text(log)
    script = """
        [[ $* == *'--clock-control none'* ]] || exit 2
        until [[ $1 == --log-file ]]; do shift; done
        cp "$0.log" "$2"
        ! grep -q ERROR "$2" && exec "${@:3}" gelu
    """
    command = [*simulated(), CHECK, "--small", "ncu"]
    text = run_command(command, status=(0, 1), **stand_in(tmp_path, "ncu", script))
    assert verdicts(tmp_path / "gpu-report.txt") == {"ncu": verdict} and line in " ".join(text.split())


@pytest.mark.parametrize(
    "arguments", [["kernel"], ["--limit", "soon"], ["--total", "0"], ["--shard-128", "absent"], ["--report", "a/b"]]
)
def test_bad_arguments_are_refused(tmp_path, arguments):
    simulated()
    assert arguments[-1] in run_command([CHECK, *arguments], status=2, cwd=tmp_path)


def test_the_manual_has_every_stage_and_the_whole_run_fits_ten_minutes():
    text = run_command([CHECK, "--help"])
    stages = re.findall(r"^  ([a-z][\w-]+) +\d+  ", text, re.MULTILINE)
    manual = (ROOT / "docs/gpu-check.md").read_text().split("## Stages")[1].split("\n## ")[0]
    assert stages == re.findall(r"^\| `(\S+)` \|", manual, re.MULTILINE) and len(stages) == 14
    assert int(re.search(r"for the whole run: (\d+)", text)[1]) <= 540


def test_the_bundle_runs_from_another_folder_on_its_own_libraries(tmp_path):
    simulated()
    run_command([ROOT / "scripts/bundle.sh", "--no-build", "--output", tmp_path / "bundle.tar.xz"])
    with tarfile.open(tmp_path / "bundle.tar.xz") as bundle:
        bundle.extractall(tmp_path / "a node", filter="data")
    top = tmp_path / "a node/bert_pretrain"
    libraries = dict(
        re.findall(r"(lib[a-z0-9-]+)\S* => (.*) \(", run_command(["ldd", top / "build/bin/bert_pretrain"]))
    )
    assert all(libraries[name].startswith(str(top)) for name in ("libmpi", "libhdf5", "libyaml-cpp", "libdnnl"))

    stages = ["ops", "nccl", "resume", "cudnn", "kernels", "products"]
    command = [top / "tests/gpusim/run", "--gpus", 2, top / "scripts/gpu_check.sh", "--small", "--limit", 600, *stages]
    run_command(command, environment={"GPUSIM_LIBRARY": str(top / "build/lib/libgpusim.so")}, cwd=tmp_path)
    assert verdicts(tmp_path / "gpu-report.txt") == dict.fromkeys(stages, "passed")
    assert "THE GPU IS SIMULATED" in (tmp_path / "gpu-report.txt").read_text()
