"""bert_doctor, the check before a run, and what a profiler sees."""

import re

import pytest
from jobs import BUILD, PROGRAM, run_command, simulated

DOCTOR = PROGRAM.with_name("bert_doctor")


@pytest.mark.parametrize(("card", "precision"), [("sm_80", "bf16"), ("sm_75", "fp16")])
def test_the_doctor_passes_sound_gpus(card, precision):
    log = run_command([*simulated(f"--gpus 2 --card {card}"), "mpiexec", "-np", 2, DOCTOR])
    assert f"{precision})" in log and re.search(r"rank 1 \| host .* \| GPU 1 \(.*GPU-", log)
    assert int(re.search(r"(\d+) results of a small model's step agree", log)[1]) > 50
    assert "verdict: these 2 ranks work together correctly, on a GPU each" in log


def test_the_doctor_names_a_sick_gpu_and_the_op():
    log = run_command([*simulated("--gpus 2 --inject matmul-inf:at=2:rank=1"), "mpiexec", "-np", 2, DOCTOR], status=1)
    assert re.search(r"disagrees with the CPU at layer 0, op 3 of 7 \(linear\).*rank 1 on", log)
    assert "verdict" not in log


def test_a_run_checks_its_gpu_first(job):
    del job.config["self_check"]
    assert "disagrees with the CPU" in job.error(status=1, gpus="--inject matmul-inf:at=1")
    assert not job.output.exists()


def test_the_check_changes_no_result(job):
    job.run("self_check=true", "--stop-after", 1, gpus="")
    checked = job.results()
    job.output = job.folder / "unchecked"
    job.run("--stop-after", 1, gpus="")
    assert job.results() == checked


def test_steps_and_layers_are_marked_and_the_rate_is_logged(job):
    profiler = {"NVTX_INJECTION64_PATH": str(BUILD / "lib" / "libnvtx_recorder.so")}
    log = job.run("--stop-after", 2, gpus="", environment=profiler)
    assert log.count("range at depth 0: step") == 2 and log.count("range at depth 2: layer 2") >= 4
    assert re.search(r"TFLOP/s per rank, \d+% of the card's peak", log)
