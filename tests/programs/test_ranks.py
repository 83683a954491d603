"""The result does not depend on how the batch is split."""

import os
from pathlib import Path

import pytest
from jobs import Job, assert_agree


@pytest.mark.parametrize(("ranks", "micro_batch"), [(1, 1), (1, 4), (2, "auto"), (2, 3), (3, 1), (3, 2), (7, "auto")])
def test_ranks_and_micro_batches_agree_with_dropout_on(job, unbroken, ranks, micro_batch):
    job.run(f"phases.1.micro_batch_size={micro_batch}", f"phases.2.micro_batch_size={micro_batch}", ranks=ranks)
    assert_agree(job, unbroken)


def test_threads_and_gradient_checkpointing_agree(job, unbroken):
    job.run("threads=3", "gradient_checkpointing=true")
    assert_agree(job, unbroken)


@pytest.mark.parametrize(("limit", "used"), [("AVX2", "AVX2"), ("AVX", "SSE4")])
def test_the_kernels_can_be_held_to_older_instructions(job, unbroken, limit, used):
    log = job.run(environment={"ONEDNN_MAX_CPU_ISA": limit})
    assert_agree(job, unbroken)
    if "avx2" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("the results agree, but this processor has nothing to hold back")
    assert f"device: cpu ({used}, fp32)" in log


def test_a_run_resumes_on_other_rank_counts(job, unbroken):
    job.run("--stop-after", 2, ranks=4)
    job.run("--stop-after", 3, ranks=3)
    job.run()
    assert_agree(job, unbroken)


def test_gradients_may_cross_as_bf16_on_the_cpu_too(job, unbroken):
    job.run("gradient_reduction=bf16", ranks=3)
    ours, exact = job.steps()[0], unbroken.steps()[0]
    assert ours["loss"] == pytest.approx(exact["loss"], rel=1e-5)
    assert 1e-6 < abs(ours["grad_norm"] / exact["grad_norm"] - 1) < 2**-8
    assert job.steps()[-1]["loss"] == pytest.approx(unbroken.steps()[-1]["loss"], rel=2e-3)


def test_a_gradient_of_many_buckets(tmp_path):
    jobs = [Job(tmp_path / str(ranks)) for ranks in (1, 3)]
    for job, ranks in zip(jobs, (1, 3), strict=True):
        # 33 million parameters, and a batch that leaves one of three ranks idle.
        job.config["model"] |= {"hidden_size": 256, "num_hidden_layers": 4, "intermediate_size": 16000}
        job.config["phases"] = [job.config["phases"][0] | {"steps": 2, "global_batch_size": 2, "eval_data": None}]
        job.run(ranks=ranks)
    for one, three in zip(jobs[0].results(), jobs[1].results(), strict=True):
        assert one == pytest.approx(three, rel=1e-5)


def test_the_seed_and_dropout_matter(job, unbroken, tmp_path):
    job.run("seed=43", "--stop-after", 1)
    plain = Job(tmp_path / "plain")
    plain.run("model.hidden_dropout_prob=0", "model.attention_probs_dropout_prob=0", "--stop-after", 1)
    for other in (job, plain):
        assert other.steps()[0]["grad_norm"] != pytest.approx(unbroken.steps()[0]["grad_norm"], rel=1e-3)


def test_a_rank_bound_to_too_few_cores_is_told(job, tmp_path):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")

    def run(folder, binding):
        environment = {"OMPI_MCA_hwloc_base_binding_policy": binding, "HYDRA_BINDING": binding}
        return Job(folder).run("threads=auto", "--stop-after", 1, ranks=1, environment=environment)

    assert "--bind-to none" in run(tmp_path / "bound", "core")
    assert "WARNING" not in run(tmp_path / "free", "none")
