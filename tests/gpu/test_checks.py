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


@pytest.fixture
def wide(job):
    """QKV has 576 outputs, as no layer of the small model's check has."""
    job.config["self_check"] = True
    job.config["model"] |= {"hidden_size": 192, "num_attention_heads": 3, "num_hidden_layers": 1}
    job.config["phases"] = [job.config["phases"][0] | {"steps": 1, "global_batch_size": 8, "eval_data": None}]
    return job


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_layer_is_checked_at_the_run_s_own_size(wide, precision):
    log = wide.run(f"precision={precision}", gpus="")
    found = re.search(r"width 192 on 8 sequences of up to 32 tokens agrees .* repeats its bits.* error is (\S+)", log)
    assert 0 < float(found[1]) < {"bf16": 0.1, "fp16": 0.02}[precision] / 3


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        ("wrong@m=192,n=576,", "disagrees with the CPU on a layer of width 192.* at the gradient of .*value.weight"),
        ("unrepeatable@m=576,", "gave different bits in two runs of a layer of width 192"),
    ],
)
def test_a_fault_at_that_size_alone_ends_the_run(wide, plant, message):
    """The first spoils one row of one weight's gradient."""
    assert re.search(message + ".*self_check=false", wide.error(status=1, gpus=f"--plant {plant}"))
    assert not wide.output.exists()


def test_the_doctor_checks_a_config_s_layer_too(wide):
    command = wide.command(gpus="--plant wrong@m=576,")
    command[command.index(str(PROGRAM))] = DOCTOR
    assert "on a layer of width 192 on 8 sequences of up to 32 tokens, at the output" in run_command(command, status=1)


def test_the_doctor_says_when_a_lone_gpu_could_not_join_others():
    log = run_command([*simulated("--inject nccl-start"), DOCTOR])
    assert re.search("WARNING.*works without NCCL.*NCCL could not start", log) and "computes correctly" in log


def test_the_check_changes_no_result(job):
    assert "agree with the CPU" in job.run("self_check=true", "--stop-after", 1, gpus="")
    checked = job.results()
    job.output = job.folder / "unchecked"
    assert "agree with the CPU" not in job.run("--stop-after", 1, gpus="")
    assert job.results() == checked


def test_steps_and_layers_are_marked_and_the_rate_is_logged(job):
    profiler = {"NVTX_INJECTION64_PATH": str(BUILD / "lib" / "libnvtx_recorder.so")}
    log = job.run("--stop-after", 2, gpus="", environment=profiler)
    assert log.count("range at depth 0: step") == 2 and log.count("range at depth 2: layer 2") >= 4
    assert re.search(r"TFLOP/s per rank, \d+% of the card's peak", log)
