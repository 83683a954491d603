"""The same model, loss and updates as transformers with an fp64 LAMB."""

import json

import pytest
import shards
import torch
from jobs import Job, force, planted
from peer import Lamb, evaluate, to_inputs
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, BertConfig, BertForMaskedLM, BertForPreTraining, BertModel

VOCAB_SIZE = 211
ROWS = 12
RATE = 0.01
# Of each loss and of the gradient's norm, as for BERT in tests/gpu/test_training.py.
BOUNDS = {"bf16": (2e-3, 2e-2), "fp16": (3e-4, 3e-3), "tf32": (3e-4, 3e-3)}
SHIFTS_EVERY_SPAN_SCORE = (
    "qa_outputs.bias",
    "classifier.bias",
    "layer.2.output.LayerNorm.bias",
    "layer.2.output_layer_norm.bias",
)


def make_model(hidden_size=48, heads=4, activation="gelu_new", width=40, inner_size=None):
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=VOCAB_SIZE,
        hidden_size=hidden_size,
        num_hidden_layers=3,
        num_attention_heads=heads,
        intermediate_size=inner_size or 3 * hidden_size + 5,
        max_position_embeddings=width + 3,
        hidden_act=activation,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    model = BertForPreTraining(config)
    with torch.no_grad():
        for weight in model.parameters():  # so that no bias is 0 and no gain 1
            weight.add_(0.05 * torch.randn_like(weight))
    return model


def make_job(folder, start, width=40, rows_seed=0, **phase):
    """Every step takes the whole shard, so the peer need not know our order."""
    arrays = shards.random_rows(ROWS, width, VOCAB_SIZE, rows_seed)
    shard = str(shards.write_shard(folder / "rows.hdf5", arrays))
    data = {"train_data": shard, "eval_data": shard, "sequence_length": width, "global_batch_size": ROWS}
    schedule = {"steps": 5, "warmup_steps": 2, "learning_rate": RATE, "micro_batch_size": 4}
    config = {"device": "cpu", "tuning": "off", "init_from": str(start), "phases": [data | schedule | phase]}
    return Job(folder, config), arrays


def assert_same_steps(records, loss_of, optimizer):
    assert len(records) == 5
    for step, record in enumerate(records, 1):
        rate = RATE * (step / 3 if step <= 2 else (6 - step) / 3)
        loss = loss_of()
        loss.backward()
        assert record["lr"] == pytest.approx(rate, rel=1e-12)
        assert record["loss"] == pytest.approx(loss.item(), rel=2e-5)
        assert record["grad_norm"] == pytest.approx(optimizer.step(step, rate), rel=2e-4)


def assert_steps_near(records, model, loss_of, bounds):
    """Of LAMB, in a lower precision than the fp64 model's."""
    optimizer = Lamb(model.double())
    for step, record in enumerate(records, 1):
        loss = loss_of()
        loss.backward()
        assert record["loss"] == pytest.approx(loss.item(), rel=bounds[0])
        assert record["grad_norm"] == pytest.approx(optimizer.step(step, record["lr"]), rel=bounds[1])


def assert_same_change(ours, model, start):
    for name, weight in model.named_parameters():
        # A softmax ignores a shift of all its scores. These gradients are zero but for rounding, which Adam blows up.
        is_shift = name.endswith(("key.bias", "k_lin.bias"))
        if is_shift or ("QuestionAnswering" in type(model).__name__ and name.endswith(SHIFTS_EVERY_SPAN_SCORE)):
            continue
        if not weight.requires_grad:
            assert torch.equal(torch.from_numpy(ours[name]).double(), start[name]), name
            continue
        change = weight.detach() - start[name]
        assert change.norm() > 0
        stored = name.replace("lm_head.decoder", "roberta.embeddings.word_embeddings")  # XLM-R lists its head first
        assert (torch.from_numpy(ours[stored]) - start[name] - change).norm() <= 0.005 * change.norm(), name


@pytest.mark.parametrize(
    ("shape", "optimizer", "launch", "checkpointing"),
    [
        ({"activation": "gelu_new"}, "lamb", {"ranks": 2}, False),
        ({"activation": "gelu_new"}, "lamb", {"ranks": 2, "gpus": "--gpus 2"}, False),
        ({"activation": "gelu", "hidden_size": 35, "heads": 5, "width": 131}, "lamb", {}, True),
        ({"activation": "gelu", "hidden_size": 35, "heads": 5, "width": 131}, "adamw", {"gpus": "--card sm_75"}, True),
        ({"hidden_size": 128, "heads": 2}, "adamw", {}, False),
    ],
)
def test_five_steps(tmp_path, shape, optimizer, launch, checkpointing):
    model = make_model(**shape)
    model.save_pretrained(tmp_path / "start")
    job, arrays = make_job(tmp_path, tmp_path / "start", shape.get("width", 40))
    job.run(f"optimizer.name={optimizer}", f"gradient_checkpointing={checkpointing}", "precision=fp32", **launch)
    assert_same_training(job, model, arrays, optimizer)


def make_tunable_job(folder):
    """cuBLASLt's epilogues need an inner width that 8 divides."""
    model = make_model(inner_size=72)
    model.save_pretrained(folder / "start")
    job, arrays = make_job(folder, folder / "start", rows_seed=1, micro_batch_size="auto")
    assert arrays["input_mask"].mean() > 0.5  # so that half the plain size needs two micro-batches
    job.config |= {"precision": "fp32", "tuning": "auto", "self_check": False}
    return job, model, arrays


@pytest.fixture(scope="module")
def tuning_record(tmp_path_factory):
    """With the choices for both sizes of a micro-batch."""
    job, *_ = make_tunable_job(tmp_path_factory.mktemp("tuned"))
    job.run("--stop-after", 1, gpus=planted())
    job.run("--stop-after", 1, "phases.1.micro_batch_tokens=240", gpus=planted())
    return job.written("tuning.json")


@pytest.mark.parametrize(
    "candidate",
    [*(f"algorithm {number}" for number in range(5)), "epilogue 0", "epilogue 2", "second stream", "6 sequences"],
)
def test_five_steps_with_each_tuned_candidate(tmp_path, tuning_record, candidate):
    job, model, arrays = make_tunable_job(tmp_path)
    record = force(job, tuning_record, candidate)
    assert "0 choices measured now" in job.run(gpus="")
    assert job.written("tuning.json") == record
    assert_same_training(job, model, arrays, "lamb")


def assert_same_training(job, model, arrays, optimizer):
    model.double()
    start = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    assert_same_steps(job.steps(), lambda: model(**to_inputs(arrays)).loss, Lamb(model, optimizer == "lamb"))
    assert_same_change(job.weights(1, 5), model, start)
    expected = evaluate(model, arrays)
    assert {name: job.evaluations()[0][name] for name in expected} == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("reset", [True, False])
def test_the_phase_switch(tmp_path, reset):
    model = make_model()
    model.save_pretrained(tmp_path / "start")
    job, arrays = make_job(tmp_path, tmp_path / "start")
    job.config["phases"].append(job.config["phases"][0] | {"reset_optimizer": reset})
    job.run()

    optimizer = Lamb(model.double())
    assert_same_steps(job.steps()[:5], lambda: model(**to_inputs(arrays)).loss, optimizer)
    assert_same_steps(job.steps()[5:], lambda: model(**to_inputs(arrays)).loss, Lamb(model) if reset else optimizer)


def test_without_a_sentence_task_it_is_the_masked_lm(tmp_path):
    make_model().save_pretrained(tmp_path / "start")
    job, arrays = make_job(tmp_path, tmp_path / "start", sentence_task="none")
    job.run()

    model = BertForMaskedLM.from_pretrained(tmp_path / "start").double()
    inputs = to_inputs(arrays)
    del inputs["next_sentence_label"]
    assert_same_steps(job.steps(), lambda: model(**inputs).loss, Lamb(model))
    name = "bert.pooler.dense.weight"
    assert torch.equal(torch.from_numpy(job.weights(1, 5)[name]), load_file(tmp_path / "start/model.safetensors")[name])


def test_a_checkpoint_loads_as_it_is(job):
    job.run("eval.max_sequences=10000")
    model, report = BertForPreTraining.from_pretrained(job.checkpoint(2, 4), output_loading_info=True)
    assert {kind: list(names) for kind, names in report.items() if names} == {}
    assert model.cls.predictions.decoder.weight is model.bert.embeddings.word_embeddings.weight
    assert model.config.hidden_act == "gelu_new"
    held_out = shards.read_shard(f"{job.config['phases'][1]['eval_data']}/sample_test_0.hdf5")
    assert job.evaluations()[-1]["eval_mlm_loss"] == pytest.approx(evaluate(model, held_out)["eval_mlm_loss"], rel=2e-5)
    tokenizer = AutoTokenizer.from_pretrained(job.checkpoint(2, 4))
    assert tokenizer.tokenize("The owl [MASK].") == ["the", "owl", "[MASK]", "."]
    assert len(tokenizer) == model.config.vocab_size


def test_a_saved_tokenizer_passes_through_init_from(job, tmp_path):
    job.run("--phase", 1)
    BertForPreTraining.from_pretrained(job.checkpoint(1, 4)).save_pretrained(tmp_path / "saved")
    AutoTokenizer.from_pretrained(job.checkpoint(1, 4)).save_pretrained(tmp_path / "saved")
    second = Job(tmp_path / "second")
    second.run(f"init_from={tmp_path / 'saved'}", "tokenizer=", "model=", "--phase", 1)
    assert AutoTokenizer.from_pretrained(second.checkpoint(1, 4)).tokenize("The owl") == ["the", "owl"]


def edit_tensors(folder, edit):
    save_file(edit(load_file(folder / "model.safetensors")), folder / "model.safetensors")


def legacy_names(tensors):
    renamed = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): tensor
        for name, tensor in tensors.items()
    }
    renamed["cls.predictions.decoder.weight"] = renamed["bert.embeddings.word_embeddings.weight"].clone()
    renamed["cls.predictions.decoder.bias"] = renamed.pop("cls.predictions.bias")
    return renamed | {"bert.embeddings.position_ids": torch.arange(43)[None]}


def nvidia_names(tensors):
    renamed = {}
    for name, tensor in tensors.items():
        for owner in ("intermediate", "pooler", "transform"):
            name = name.replace(f"{owner}.dense.", f"{owner}.dense_act.")
        renamed[name] = torch.cat([tensor, tensor[:5]]) if len(tensor) == VOCAB_SIZE else tensor
    return renamed


def load_only(folder, start):
    """Returns the log and the weights after a step that changes nothing."""
    job, _ = make_job(folder, start, steps=1, warmup_steps=0, learning_rate=0)
    return job.run(), {name: torch.from_numpy(array) for name, array in job.weights(1, 1).items()}


@pytest.mark.parametrize("form", ["legacy", "nvidia", "sharded", "float16", "bfloat16"])
def test_init_from_reads_every_form(tmp_path, form):
    model = make_model().to(getattr(torch, form, torch.float32))
    model.save_pretrained(tmp_path / "start", max_shard_size="100KB" if form == "sharded" else "1GB")
    if edit := {"legacy": legacy_names, "nvidia": nvidia_names}.get(form):
        edit_tensors(tmp_path / "start", edit)
    log, loaded = load_only(tmp_path, tmp_path / "start")
    assert "initialised" not in log
    for name, weight in model.named_parameters():
        assert torch.equal(loaded[name], weight.float()), name


@pytest.mark.parametrize(
    ("kind", "absent"), [(BertModel, {"MLM head", "NSP head"}), (BertForMaskedLM, {"pooler", "NSP head"})]
)
def test_init_from_says_which_heads_it_initialised(tmp_path, kind, absent):
    model = kind(make_model().config)
    model.save_pretrained(tmp_path / "start")
    log, loaded = load_only(tmp_path, tmp_path / "start")
    assert {head for head in ("pooler", "MLM head", "NSP head") if f"has no {head}" in log} == absent
    assert torch.equal(loaded["bert.embeddings.word_embeddings.weight"], model.get_input_embeddings().weight)
    assert 0.01 < loaded["cls.seq_relationship.weight"].std() < 0.03


DENSE = "bert.encoder.layer.1.output.dense.weight"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda all: {name: all[name] for name in all if name != DENSE}, f"lacks the tensor {DENSE}"),
        (lambda all: {name: all[name] for name in all if name != "cls.predictions.bias"}, "cls.predictions.bias"),
        (lambda all: all | {DENSE: all[DENSE].T.contiguous()}, f"{DENSE} has shape [149, 48]"),
        (lambda all: all | {DENSE.replace(".1.", ".3."): all[DENSE].clone()}, "no place for bert.encoder.layer.3"),
        (lambda all: all | {"cls.predictions.decoder.weight": torch.ones(VOCAB_SIZE, 48)}, "differ"),
    ],
)
def test_init_from_is_strict(tmp_path, edit, message):
    make_model().save_pretrained(tmp_path / "start")
    edit_tensors(tmp_path / "start", edit)
    job, _ = make_job(tmp_path, tmp_path / "start")
    assert message in job.error()
    assert not job.output.exists()


def test_keys_override_init_from_unless_shapes_conflict(tmp_path):
    make_model().save_pretrained(tmp_path / "start")
    job, _ = make_job(tmp_path, tmp_path / "start")
    assert "num_attention_heads is 2 in this run" in job.error("model.num_attention_heads=2")
    job.run("model.hidden_dropout_prob=0.3")
    assert json.loads((job.checkpoint(1, 5) / "config.json").read_text())["hidden_dropout_prob"] == 0.3
