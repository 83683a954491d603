"""Tuning and the self-checks on a model with pre-norm, gated layers, global and local."""

import re

import pytest
from jobs import PROGRAM, Job, force, planted, run_command, small_config


def config():
    """Three layers, so that one is neither first nor last. The rows are longer than the window."""
    model = {"model_type": "modernbert", "hidden_size": 64, "num_attention_heads": 1, "intermediate_size": 80}
    model |= {"num_hidden_layers": 3, "local_attention": 16, "attention_output_dropout": 0.1, "mlp_dropout": 0.1}
    phase = small_config()["phases"][0] | {"steps": 1, "global_batch_size": 4, "micro_batch_size": 2, "eval_data": None}
    return small_config() | {"model": model, "phases": [phase], "optimizer": {"name": "stable_adamw"}}


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, config())


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("tuned"), config() | {"tuning": "auto", "self_check": True})
    job.log = job.run(gpus=planted("0.9x@algorithm=1"))
    return job


def test_its_products_and_its_second_stream_are_tuned(tuned):
    chosen = {(each["op"], each["shape"]): each["chosen"] for each in tuned.written("tuning.json")["choices"]}
    for shape in ("256 x 64 x 192", "256 x 64 x 64", "256 x 64 x 160", "256 x 80 x 64"):
        assert {chosen[op, shape] for op in ("output", "input gradient", "weight gradient")} == {"algorithm 1"}
    assert not [op for op, _ in chosen if "GELU" in op or "bias" in op or "attention" in op]
    # A BERT of the same sizes has other choices.
    [shape] = [shape for op, shape in chosen if op == "weight gradients' stream"]
    assert shape.endswith("inner width 80, gated, pre-norm, rotary, reach 8")
    assert chosen["weight gradients' stream", shape] == "second stream" and "WARNING" not in tuned.log


def test_both_kinds_of_layer_are_checked_on_the_tuned_path(tuned):
    found = re.search(r"a stack of 2 layers of width 64 .* agrees .* repeats its bits.* error is (\S+)", tuned.log)
    assert 0 < float(found[1]) < 0.1 / 3


def test_a_window_of_one_token_is_not_taken_for_a_fault(job):
    assert "a stack of 2 layers" in job.run("self_check=true", "model.local_attention=1", gpus="")


@pytest.mark.parametrize("order", ["compute-first", "communication-first"])
@pytest.mark.parametrize("setting", ["model.attention_output_dropout=0", "gradient_checkpointing=true"])
def test_the_second_stream_changes_no_bit(job, tuned, setting, order):
    """Without dropout, a weight's gradient reads the stream's, which the next norm's backward overwrites."""
    job.run(setting, gpus="")
    plain = job.results(), (job.checkpoint(1, 1) / "optimizer.safetensors").read_bytes()
    job.output = job.folder / "two streams"
    force(job, tuned.written("tuning.json"), "second stream")
    assert "and two streams" in job.run(setting, gpus=f"--order {order}")
    assert (job.results(), (job.checkpoint(1, 1) / "optimizer.safetensors").read_bytes()) == plain


@pytest.mark.parametrize(
    ("kernel", "place"),
    [
        ("residual_norm<", r"layer 0, op 4 of 9 \(residual_norm\), in the forward"),
        ("residual_norm_backward", r"layer 1, op 11 of 11 \(residual_norm\), in the backward"),
        ("gate<", r"\(gate\), in the forward"),
        ("gate_backward", r"\(gate\), in the backward"),
        ("drop_rows", r"\(drop\), in the forward"),
        ("mean_rows<", "the mean of a sequence's rows"),
        ("mean_rows_backward", "the gradient of the mean"),
        ("take_stable_step", "StableAdamW's update"),
    ],
)
def test_the_small_model_names_a_faulty_kernel(job, kernel, place):
    message = job.error("self_check=true", status=1, gpus=f"--plant wrong@{kernel}")
    assert re.search(f"disagrees with the CPU at .*{place}", message)


@pytest.mark.parametrize(
    ("plant", "place"),
    [
        ("gate<.*blocks=60,", r"the output in layer 0 \(global\)"),
        ("residual_norm_backward.*blocks=48,", r"the gradient of Q, K and V in layer 1 \(local\)"),
    ],
)
def test_the_doctor_finds_a_fault_at_the_run_s_own_size(job, plant, place):
    """These are the blocks for 768 rows, which no op of the small model has."""
    job.config["phases"][0] |= {"global_batch_size": 24, "micro_batch_size": 24}
    command = job.command(gpus=f"--plant wrong@{plant}")
    command[command.index(str(PROGRAM))] = PROGRAM.with_name("bert_doctor")
    assert re.search(f"on a stack of 2 layers of width 64 .* at {place}", run_command(command, status=1))
