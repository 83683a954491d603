"""Training on simulated GPUs, against the CPU."""

import itertools
import json
import re
import shutil
import socket

import numpy as np
import pytest
from jobs import Job, assert_agree, force, planted, small_config, some, trained_contents

TWO = {"ranks": 2, "gpus": "--gpus 2"}
# Of each loss, and of the gradient's norm. Eight steps lie between the first and the last.
BOUNDS = {"bf16": (2e-3, 2e-2), "fp16": (3e-4, 3e-3), "tf32": (3e-4, 3e-3)}


def config():
    """Heads of 64 channels, for the tensor cores' attention, and several micro-batches in a step."""
    config = small_config()
    config["model"] |= {"hidden_size": 128, "num_hidden_layers": 2, "intermediate_size": 256}
    config["model"]["hidden_act"] = "gelu_new"
    for phase in config["phases"]:
        phase |= {"micro_batch_size": 4, "learning_rate": 0.002}
    return config | {"eval": {"max_sequences": 8}}


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, config())


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("cpu"), config())
    job.run()
    return job


@pytest.fixture(scope="module")
def in_fp16(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("fp16"), config() | {"precision": "fp16", "loss_scale_growth_steps": 3})
    job.run(**TWO)
    return job


def assert_near(job, on_cpu, precision):
    loss_bound, norm_bound = BOUNDS[precision]
    for ours, theirs in zip(job.results(), on_cpu.results(), strict=True):
        for key in ("loss", "mlm_loss", "grad_norm") if "loss" in theirs else ("eval_mlm_loss",):
            bound = norm_bound if key == "grad_norm" else loss_bound
            assert ours[key] == pytest.approx(theirs[key], rel=bound), (key, theirs)


@pytest.mark.parametrize("order", ["compute-first", "communication-first"])
def test_fp32_matches_the_cpu_with_dropout_on(job, on_cpu, order):
    log = job.run("precision=fp32", ranks=2, gpus=f"--gpus 2 --order {order}")
    assert "ranks: 2 | device: cuda" in log and "WARNING" not in log
    assert_agree(job, on_cpu, losses=1e-4, weights=1e-4)


@pytest.mark.parametrize(
    ("card", "wanted", "precision"),
    [("sm_80", "auto", "bf16"), ("sm_90", "auto", "bf16"), ("sm_75", "auto", "fp16"), ("sm_80", "tf32", "tf32")],
)
def test_lower_precisions_stay_near_the_cpu(job, on_cpu, card, wanted, precision):
    assert f"{card}, {precision})" in job.run(
        f"precision={wanted}", "device=auto", ranks=2, gpus=f"--gpus 2 --card {card}"
    )
    assert_near(job, on_cpu, precision)


@pytest.fixture(scope="module")
def tuning_record(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("tuned"), config() | {"tuning": "auto"})
    job.run("--stop-after", 1, ranks=2, gpus="--gpus 2 " + planted())
    return job.written("tuning.json")


@pytest.mark.parametrize(
    ("names", "order"),
    [
        *(([name], "compute-first") for name in ("algorithm 2", "algorithm 3", "epilogue 0", "one kernel")),
        (["second stream"], "compute-first"),
        (["second stream", "one kernel", "epilogue 1", "algorithm 4", "algorithm 1"], "communication-first"),
    ],
    ids=str,
)
def test_each_candidate_stays_near_the_cpu(job, on_cpu, tuning_record, names, order):
    record = force(job, tuning_record, *names)
    assert "WARNING" not in job.run(ranks=2, gpus=f"--gpus 2 --order {order}")
    assert job.written("tuning.json") == record
    assert_near(job, on_cpu, "bf16")


@pytest.mark.parametrize("order", ["compute-first", "communication-first"])
def test_gradients_may_cross_as_bf16(tmp_path, unbroken, order):
    job = Job(tmp_path)
    gpus = f"--gpus 2 --order {order} --profile {tmp_path}/counts"
    job.run("precision=fp32", "gradient_reduction=bf16", "--stop-after", 2, ranks=2, gpus=gpus)
    (first, second), exact = job.steps(), unbroken.steps()
    assert 1e-6 < abs(first["grad_norm"] / exact[0]["grad_norm"] - 1) < 2**-8
    assert second["loss"] == pytest.approx(exact[1]["loss"], rel=1e-4)
    sums = [json.loads(line) for line in (tmp_path / "counts").read_text().splitlines() if "ncclAllReduce" in line]
    assert {record["bytes"] / record["count"] for record in sums} == {2}


def test_one_gpu_needs_no_nccl_and_rounds_nothing(tmp_path, unbroken):
    job = Job(tmp_path)
    log = job.run("precision=fp32", "gradient_reduction=bf16", "--stop-after", 2, gpus="--inject nccl-start")
    assert "WARNING" not in log
    for ours, exact in zip(job.results(), unbroken.results()[:2], strict=True):
        assert ours == pytest.approx(exact, rel=1e-6)


def test_fp16_stays_near_the_cpu_while_its_scale_grows(in_fp16, on_cpu):
    assert_near(in_fp16, on_cpu, "fp16")
    scales = [record["loss_scale"] for record in in_fp16.steps()[:4]]
    assert scales == [1024, 1024, 1024, 2048]  # 11 sequences have about 45 masked tokens


def job_of_three_buckets(folder):
    job = Job(folder)
    job.config["model"] |= {"hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 16}
    job.config["phases"] = [job.config["phases"][0] | {"steps": 1, "global_batch_size": 2, "eval_data": None}]
    return job


def test_buckets_leave_during_the_backward_pass(tmp_path):
    """The launches are only recorded, so the step ends as one that diverged."""
    job_of_three_buckets(tmp_path).run(ranks=2, gpus=f"--gpus 2 --profile {tmp_path}/calls --only nothing", status=3)
    records = map(json.loads, (tmp_path / "calls").read_text().splitlines())
    calls = sorted((record["call"], record.get("name", "")) for record in records if record["rank"] == 0)
    order = re.findall(r"ncclAllReduce|embed(?:_backward)?(?=<)|attend_backward", " ".join(name for _, name in calls))
    step = [name for name, _ in itertools.groupby(order[order.index("embed") :])]
    bucket = "ncclAllReduce"
    assert step == ["embed", "attend_backward", bucket, "attend_backward", bucket, "embed_backward", bucket]


@pytest.mark.parametrize("order", ["compute-first", "communication-first"])
def test_buckets_are_summed_rightly_beside_the_backward_pass(tmp_path, order):
    """The third rank has no work."""
    jobs = job_of_three_buckets(tmp_path / "cpu"), job_of_three_buckets(tmp_path / "gpu")
    jobs[0].run()
    jobs[1].run("precision=fp32", ranks=3, gpus=f"--gpus 3 --order {order}")
    assert jobs[1].results()[0] == pytest.approx(jobs[0].results()[0], rel=1e-5)


def test_a_resume_changes_no_bit(tmp_path, in_fp16):
    job = Job(tmp_path, in_fp16.config)
    for place in [(1, 2), (1, 4), (2, 2), (2, 4)]:
        job.run("--stop-after", 2, **TWO)
        assert job.status()[1:] == place
    assert job.results() == in_fp16.results()
    assert trained_contents(job.checkpoint(2, 4)) == trained_contents(in_fp16.checkpoint(2, 4))


def test_checkpoints_move_between_devices_and_precisions(job, on_cpu):
    job.run("--stop-after", 2)
    job.run("--stop-after", 1, "precision=fp16", gpus="--card sm_75")
    job.run("--stop-after", 3, "precision=bf16", **TWO)
    job.run()
    assert_near(job, on_cpu, "bf16")
    assert {array.dtype for array in job.weights(2, 2).values()} == {np.dtype("float32")}


def test_an_overflow_on_one_rank_repeats_the_step_on_all(tmp_path, in_fp16):
    job = Job(tmp_path, in_fp16.config)
    log = job.run("--stop-after", 2, ranks=2, gpus="--gpus 2 --inject matmul-inf:at=30:rank=1")
    assert "step 1 overflowed" in log
    assert [(record["overflows"], record["loss_scale"]) for record in job.steps()] == [(1, 512), (0, 512)]
    for ours, clean in zip(job.steps(), in_fp16.steps()[:2], strict=True):
        assert (ours["loss"], ours["grad_norm"]) == pytest.approx((clean["loss"], clean["grad_norm"]), rel=1e-3)
    assert json.loads((job.checkpoint(1, 2) / "trainer_state.json").read_text())["loss_scale"] == 512


@pytest.mark.parametrize(
    ("precision", "message"), [("fp16", "even at a loss scale of"), ("bf16", "diverged at step 2")]
)
def test_an_overflow_that_scaling_cannot_cure_is_status_3(job, on_cpu, precision, message):
    job.config["phases"][0]["global_batch_size"] = 2
    job.run("--stop-after", 1)
    gpus = "--gpus 2 --inject matmul-inf:from=20:rank=1"
    assert message in job.error(f"precision={precision}", status=3, ranks=2, gpus=gpus)
    assert job.status() == ("diverged", 1, 1) and job.saved_steps(1) == [1]


def test_debug_names_the_op_that_overflows(job):
    assert "layer 0, op 1 of 7 (linear)" in job.error("--debug", status=3, gpus="--inject matmul-inf:at=1")


def test_a_refused_epilogue_gives_the_same_result(job, on_cpu):
    job.run("precision=fp32", gpus="--inject refuse-bias --inject invalid-heuristic")
    assert_agree(job, on_cpu, losses=1e-4, weights=1e-4)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("--inject refuse-all", "refused every algorithm"), ("--plant refused@algorithm=0", "Its next one takes over")],
)
def test_a_product_that_the_library_refuses_falls_back(tmp_path, unbroken, fault, message):
    job = Job(tmp_path)
    assert job.run("precision=fp32", "--stop-after", 1, gpus=fault).count(message) == 1
    assert job.results()[0] == pytest.approx(unbroken.results()[0], rel=1e-5)


def test_a_product_that_fails_is_not_taken_for_a_refusal(job):
    assert "cuBLASLt could not run a product" in job.error(status=1, gpus="--inject matmul-fails:at=9")


def test_a_split_that_is_known_to_be_wrong_is_never_used(tmp_path):
    """With the first algorithm refused, the next splits the 129 inner channels in two, and loses the last."""
    jobs = Job(tmp_path / "cpu"), Job(tmp_path / "gpu")
    jobs[0].run("model.intermediate_size=129", "--stop-after", 1)
    gpus = "--card sm_90 --plant refused@algorithm=0"
    jobs[1].run("model.intermediate_size=129", "--stop-after", 1, "precision=fp32", gpus=gpus)
    assert_agree(jobs[1], jobs[0], losses=1e-5, weights=1e-4)


@pytest.mark.parametrize(("fault", "message"), [("error", "NCCL could not finish"), ("hang", "timeout_seconds")])
def test_a_failed_collective_is_status_4_and_the_run_resumes(tmp_path, in_fp16, fault, message):
    job = Job(tmp_path, in_fp16.config)
    shutil.copytree(in_fp16.checkpoint(1, 4), job.checkpoint(1, 4))
    timeout = 5 if fault == "hang" else 600
    gpus = f"--gpus 2 --inject nccl-{fault}:from=5:rank=1"
    log = job.run(f"timeout_seconds={timeout}", status=4, ranks=2, gpus=gpus)
    line = some(line for line in log.splitlines() if message in line)[0]
    assert re.search(rf"rank \d on {re.escape(socket.gethostname())}", line)
    assert job.status()[0] == "failed"
    job.run(**TWO)
    assert trained_contents(job.checkpoint(2, 4)) == trained_contents(in_fp16.checkpoint(2, 4))


@pytest.mark.parametrize("call", [1, 2], ids=["broadcast", "sum"])
def test_ranks_that_cannot_connect_blame_the_network(job, call):
    log = job.run("timeout_seconds=4", status=4, ranks=2, gpus=f"--gpus 2 --inject nccl-connect:from={call}")
    assert "a GPU or the network has stalled" in log and "stuck" not in log
