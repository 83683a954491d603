"""attention: cudnn. The real library judges the graphs and picks their engines; a stand-in computes."""

import shutil

import pytest
from jobs import BUILD, PROGRAM, Job, run_command, simulated, small_config

pytestmark = pytest.mark.skipif(not (BUILD / "lib/libbert_cudnn.so").exists(), reason="this build has no cuDNN")


@pytest.fixture
def job(tmp_path):
    config = small_config() | {"attention": "cudnn"}
    config["model"] |= {"hidden_size": 128, "num_hidden_layers": 2}
    config["phases"] = [config["phases"][0] | {"steps": 2, "micro_batch_size": 4, "eval_data": None}]
    return Job(tmp_path, config)


@pytest.mark.parametrize(("card", "precision", "bound"), [("sm_80", "fp16", 3e-3), ("sm_90", "bf16", 2e-2)])
def test_without_attention_dropout_it_trains_as_the_cpu_does(tmp_path, job, card, precision, bound):
    job.config["model"]["attention_probs_dropout_prob"] = 0
    on_cpu = Job(tmp_path / "cpu", job.config | {"attention": "fused"})
    on_cpu.run()
    assert "attention: cuDNN 9." in job.run(f"precision={precision}", gpus=f"--card {card}")
    for ours, theirs in zip(job.steps(), on_cpu.steps(), strict=True):
        assert ours["loss"] == pytest.approx(theirs["loss"], rel=bound / 10)
        assert ours["grad_norm"] == pytest.approx(theirs["grad_norm"], rel=bound)


@pytest.mark.parametrize("card", ["sm_80", "sm_90"])
@pytest.mark.parametrize("size", [32, 64, 128])
def test_the_planned_workspace_is_enough_for_16_heads(job, card, size):
    """The probe's graphs are so large that no term of the library's request hides in the fixed allowance."""
    job.config["model"] |= {"hidden_size": 16 * size, "num_attention_heads": 16, "attention_probs_dropout_prob": 0}
    # The fault ends the run once both graphs have been built and run.
    assert "disagrees with our attention" in job.error(gpus=f"--card {card} --inject cudnn-output")


def test_with_dropout_a_resume_draws_the_same_masks(tmp_path, job):
    unbroken = Job(tmp_path / "unbroken", job.config)
    unbroken.run("self_check=true", gpus="")
    job.run("--stop-after", 1, gpus="")
    job.run(gpus="")
    assert job.results() == unbroken.results()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("output", "disagrees with our attention on the output, for a sequence of 130"),
        ("gradient", "disagrees with our attention on the keys' gradient"),
        ("mask", "backward does not use forward's mask"),
        ("rate", "of the weights, not 0.1"),
        ("seed", "another seed gives the same mask"),
        ("workspace", "it wants 1073741824 bytes of working space"),
    ],
)
def test_the_probe_refuses_a_wrong_library(job, fault, message):
    assert message in job.error(gpus=f"--inject cudnn-{fault}")
    assert not job.output.exists()


@pytest.mark.parametrize(
    ("gpus", "arguments", "message"),
    [
        ("--card sm_75", [], "does not support attention's forward pass on this GPU"),
        ("", ["model.hidden_size=40"], "2 heads of 20 channels"),
        ("", ["precision=fp32"], "16 bits only"),
        ("", ["reproducible=true"], "draws its own dropout masks"),
        (None, [], "needs a GPU"),
        ("--gpus 0", ["device=auto"], "needs a GPU"),
    ],
)
def test_what_it_cannot_do_is_refused_with_the_reason(job, gpus, arguments, message):
    assert message in job.error(*arguments, gpus=gpus)


@pytest.mark.parametrize("arguments", [[], ["--dry-run"]])
def test_a_model_with_rotary_positions_is_refused(job, arguments):
    job.config["model"]["model_type"] = "modernbert"
    message = job.error(*arguments, gpus="")
    assert "this model has rotary positions" in message
    assert "attention=fused" in message


def test_a_build_without_it_says_how_to_get_it(tmp_path, job):
    (tmp_path / "bin").mkdir()
    alone = shutil.copy(PROGRAM, tmp_path / "bin")
    assert "-DBERT_CUDNN=ON" in run_command([*simulated(), alone, *job.command("device=cuda")[1:]], status=2)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libbert_cudnn.so").write_text("damaged")
    assert "could not be loaded" in run_command([*simulated(), alone, *job.command("device=cuda")[1:]], status=2)
