"""gpu_check.sh and its bundle, rehearsed on the simulator."""

import re
import tarfile

import pytest
from jobs import ENVIRONMENT, ROOT, run_command, simulated

CHECK = ROOT / "scripts/gpu_check.sh"


def verdicts(report):
    return dict(re.findall(r"^(\S+) +\d+ s  (.*)$", report.read_text().split("== summary")[1], re.MULTILINE))


def test_it_goes_on_after_a_failure_and_a_hang(tmp_path):
    command = [*simulated("--inject nccl-hang:from=1 --inject refuse-all"), CHECK, "--small", "--limit", 3]
    run_command([*command, "nccl", "products", "ops"], status=1, cwd=tmp_path)
    found = verdicts(tmp_path / "gpu-report.txt")
    assert found["nccl"] == "TIMED OUT" and found["products"].startswith("FAILED") and len(found) == 3


def test_with_no_gpu_the_op_tests_do_not_pass_by_running_nothing(tmp_path):
    assert "did not run" in run_command([*simulated("--gpus 0"), CHECK, "ops"], status=1, cwd=tmp_path)


def test_the_sanitizer_is_given_tests_to_run_but_not_in_a_rehearsal(tmp_path):
    stand_in = tmp_path / "compute-sanitizer"
    stand_in.write_text('#!/bin/sh\nshift 6\nexec "$@" --gtest_output=json:"$0.json"\n')
    stand_in.chmod(0o755)
    options = {"environment": {"PATH": f"{tmp_path}:{ENVIRONMENT['PATH']}"}, "cwd": tmp_path}
    run_command([*simulated(), CHECK, "--small", "sanitizer"], **options)
    assert verdicts(tmp_path / "gpu-report.txt") == {"sanitizer": "skipped"}

    run_command([*simulated(), CHECK, "--limit", 600, "sanitizer"], **options)
    ran = stand_in.with_suffix(".json").read_text()
    assert all(name in ran for name in ("GradientCheckpointing", "SharpWeights", "MatchTheReference"))


@pytest.mark.parametrize("arguments", [["kernel"], ["--limit", "soon"], ["--shard-128", "absent"], ["--report", "a/b"]])
def test_bad_arguments_are_refused(tmp_path, arguments):
    simulated()
    assert arguments[-1] in run_command([CHECK, *arguments], status=2, cwd=tmp_path)


def test_the_limits_add_up_to_under_eight_minutes():
    limits = re.findall(r"^  [a-z][\w-]+ +(\d+)  ", run_command([CHECK, "--help"]), re.MULTILINE)
    assert len(limits) == 9 and sum(map(int, limits)) < 480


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
