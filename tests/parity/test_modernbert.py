"""What is particular to ModernBERT, against transformers. Its heads are tested with the other families'."""

import json

import pytest
import torch
import transformers
from jobs import Job, run_command, warnings
from peer import StableAdamW
from test_against_transformers import BOUNDS, RATE, assert_same_change, assert_same_steps, assert_steps_near
from test_bert_model import BERT_MODEL, result_of
from test_families import SIZES, from_scratch, masked_lm_job
from test_other_models import assert_same_training, on_both_back_ends
from tiny_models import load_whole, save_model, sentences, write_squad

KIND = "ModernBertForMaskedLM"
FULL, SLIDING = "full_attention", "sliding_attention"
BIASES = dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True) | {"decoder_bias": False}


def edit_config(folder, remove=(), **keys):
    config = json.loads((folder / "config.json").read_text())
    kept = {key: value for key, value in config.items() if key not in remove}
    (folder / "config.json").write_text(json.dumps(kept | keys))


def loss_of(folder, job):
    return result_of(BERT_MODEL, "evaluate", folder, job.folder / "rows.hdf5", "device=cpu")["loss"]


@on_both_back_ends
def test_five_steps_with_every_option_changed(tmp_path, launch):
    options = {"hidden_activation": "gelu_new", "norm_eps": 1e-3, "local_attention": 7, "global_rope_theta": 300.0}
    model = save_model(tmp_path / "start", KIND, **BIASES, **options, layer_types=[SLIDING, FULL, FULL, SLIDING])
    job, inputs = masked_lm_job(tmp_path)
    job.config["gradient_checkpointing"] = True
    assert_same_training(job, launch, model, lambda: model(**inputs).loss)
    assert load_whole(KIND, job.checkpoint(1, 5))(**inputs).loss.item() == pytest.approx(
        model(**inputs).loss.item(), rel=2e-5
    )


@on_both_back_ends
def test_five_steps_of_stable_adamw(tmp_path, launch):
    model = save_model(tmp_path / "start", KIND).double()
    job, inputs = masked_lm_job(tmp_path)
    job.config["optimizer"] = {"name": "stable_adamw", "beta2": 0.5, "weight_decay": 0.01, "max_grad_norm": 0}
    job.run("precision=fp32", "self_check=false", **launch)
    start = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    optimizer = StableAdamW(model, RATE, betas=(0.9, 0.5), weight_decay=0.01)
    assert_same_steps(job.steps(), lambda: model(**inputs).loss, optimizer)
    assert_same_change(job.weights(1, 5), model, start)
    assert optimizer.largest_rms > 1.05


@pytest.mark.parametrize(
    ("card", "precision"), [(None, "bf16"), ("sm_90", "bf16"), ("sm_75", "fp16"), ("sm_80", "tf32")]
)
def test_lower_precisions_stay_near_transformers(tmp_path, card, precision):
    """With the published window and head size, and rows on both sides of that window's length."""
    sizes = {"num_attention_heads": 1, "num_hidden_layers": 2, "local_attention": 128, "max_position_embeddings": 256}
    model = save_model(tmp_path / "start", KIND, **sizes).double()
    job, inputs = masked_lm_job(tmp_path, width=210, steps=3, learning_rate=0.002, micro_batch_size=4)
    lengths = inputs["attention_mask"].sum(1)
    assert lengths.min() < 65 and lengths.max() > 192
    job.run(f"precision={precision}", "self_check=false", gpus=card and f"--card {card}")
    assert_steps_near(job.steps(), model, lambda: model(**inputs).loss, BOUNDS[precision])


def test_long_rows_beside_short_ones(tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "local_attention": 128, "max_position_embeddings": 2048}
    model = save_model(tmp_path / "start", KIND, **sizes)
    job, inputs = masked_lm_job(tmp_path, width=1100)
    assert_same_training(job, {}, model, lambda: model(**inputs).loss)


def test_both_spellings_of_the_config_give_one_model(tmp_path):
    start = tmp_path / "start"
    model = save_model(start, KIND, layer_types=[FULL, SLIDING, FULL, SLIDING], global_rope_theta=700.0)
    job, inputs = masked_lm_job(tmp_path, steps=1, warmup_steps=0, learning_rate=0)
    wanted = pytest.approx(model(**inputs).loss.item(), rel=2e-5)
    assert "rope_parameters" in json.loads((start / "config.json").read_text())
    assert loss_of(start, job) == wanted

    kinds = "2 global, with theta 700; 2 local, to 5 tokens on each side, with theta 50"
    assert kinds in run_command([BERT_MODEL, "info", start])

    # transformers 4 reads only the older one, so that is written.
    job.run()
    older = {"global_attn_every_n_layers": 2, "global_rope_theta": 700.0, "local_rope_theta": 50.0}
    written = json.loads((job.checkpoint(1, 1) / "config.json").read_text())
    assert written.items() >= older.items() and not {"layer_types", "rope_parameters"} & written.keys()
    assert load_whole(KIND, job.checkpoint(1, 1))(**inputs).loss.item() == wanted

    edit_config(start, ["layer_types", "rope_parameters"], **older, layer_norm_eps=0.5)
    assert loss_of(start, job) == wanted
    edit_config(start, local_rope_theta=700.0)
    with_one_theta = loss_of(start, job)
    edit_config(start, local_rope_theta=None)
    assert loss_of(start, job) == with_one_theta != wanted


def test_a_key_overrides_the_other_spelling_with_a_warning(tmp_path):
    save_model(tmp_path / "start", KIND, layer_types=[SLIDING, FULL, FULL, SLIDING])
    job, _ = masked_lm_job(tmp_path, steps=1, warmup_steps=0)
    told = "\n".join(warnings(job.run("model.global_attn_every_n_layers=2", "model.local_rope_theta=9")))
    assert "model.global_attn_every_n_layers is 2" in told and "model.local_rope_theta is 9" in told
    config = transformers.AutoConfig.from_pretrained(job.checkpoint(1, 1))
    assert config.layer_types == [FULL, SLIDING] * 2 and config.rope_parameters[SLIDING]["rope_theta"] == 9


def test_a_new_model_is_like_the_published_ones(tmp_path):
    job, inputs = from_scratch(tmp_path, model_type="modernbert", **SIZES | {"num_hidden_layers": 4})
    job.run(f"tokenizer={Job(tmp_path / 'other').config['tokenizer']}")
    model = load_whole(KIND, job.checkpoint(1, 1))
    published = transformers.ModernBertConfig(num_hidden_layers=4, classifier_pooling="mean")
    for key in ["layer_types", "rope_parameters", "local_attention", "norm_eps", "max_position_embeddings", *BIASES]:
        assert getattr(model.config, key) == getattr(published, key), key
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.checkpoint(1, 1))
    for key in ["cls_token_id", "sep_token_id", "pad_token_id"]:
        assert getattr(model.config, key) == getattr(tokenizer, key), key
    assert "token_type_ids" not in tokenizer("the", "owl")
    assert job.evaluations()[0]["eval_mlm_loss"] == pytest.approx(model(**inputs).loss.item(), rel=2e-5)


def test_fill_mask(tmp_path):
    save_model(tmp_path, KIND)
    text = sentences(1, 3, 40)[0] + " [MASK] lives in the wood."
    [ours] = result_of(BERT_MODEL, "fill-mask", tmp_path, text, "--json", "device=cpu")
    theirs = transformers.pipeline("fill-mask", str(tmp_path), device="cpu")(text)
    assert [guess["token"] for guess in ours] == [guess["token"] for guess in theirs]
    assert [guess["score"] for guess in ours] == pytest.approx([guess["score"] for guess in theirs], rel=1e-4)


@pytest.mark.parametrize("suffix", ["MaskedLM", "SequenceClassification", "TokenClassification"])
def test_a_task_takes_the_pretrained_dense_layer_and_no_other_task_s_classifier(tmp_path, suffix):
    """Answers and two labels have scores of one name and one shape."""
    start = save_model(tmp_path / "start", f"ModernBertFor{suffix}")
    data = write_squad(tmp_path / "train.json", [("who", "the owl", 4, "owl")])
    config = {"task": "squad", "device": "cpu", "init_from": str(tmp_path / "start"), "train_data": data}
    job = Job(tmp_path, config | {"sequence_length": 64, "steps": 1, "learning_rate": 0})
    assert "has no head for this task" in job.run()
    model = load_whole("ModernBertForQuestionAnswering", job.output / "model")
    assert torch.equal(model.head.dense.weight, start.head.dense.weight)
    assert not model.classifier.bias.any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model.layer_types=[full_attention]", "layer_types names 1 layer, and num_hidden_layers is 4"),
        ("model.layer_types=[chunked_attention]", "has 'chunked_attention'. Use full_attention or sliding_attention"),
        ("model.rope_parameters.full_attention.rope_type=yarn", "rope_type is yarn"),
        ("model.rope_parameters.full_attention.partial_rotary_factor=0.5", "partial_rotary_factor"),
        ("model.rope_scaling.factor=2", "To extend the context, raise global_rope_theta"),
        (
            "model.rope_parameters.full_attention.rope_theta=5 model.global_rope_theta=6",
            "contradicts global_rope_theta",
        ),
        ("model.layer_norm_eps=1e-12", "has no effect on this family. Set norm_eps"),
        ("model.hidden_activation=silu", "model.hidden_activation is 'silu'"),
        ("model.hidden_dropout_prob=0.1", "hidden_dropout_prob"),
        ("model.num_attention_heads=64", "rotary positions turn them in pairs"),
        ("model.norm_bias=true", "model.norm_bias is true in this run"),
        ("model.is_causal=true", "This program is for encoders"),
        ("phases.1.sentence_task=nsp", "modernbert has no head for a sentence task"),
        ("phases.1.sequence_length=65", "Raise model.max_position_embeddings to 65"),
    ],
)
def test_what_it_cannot_do_is_refused(tmp_path, settings, message):
    save_model(tmp_path / "start", KIND)
    assert message in masked_lm_job(tmp_path)[0].error(*settings.split(), "--dry-run")
