"""Pretraining RoBERTa, XLM-R, DistilBERT and ModernBERT, against transformers."""

import json

import numpy as np
import pytest
import shards
import torch
import transformers
from jobs import Job, run_command, small_config, warnings
from peer import to_masked_lm_inputs
from test_bert_model import BERT_MODEL, result_of
from test_other_models import ROWS, SCHEDULE, assert_same_training, on_both_back_ends
from tiny_models import TOKENS, load_whole, save_model, save_with_own_tokenizer

FAMILIES = ["Roberta", "XLMRoberta", "DistilBert", "ModernBert"]
VOCAB_SIZE = len(TOKENS)


def masked_lm_job(folder, vocab_size=VOCAB_SIZE, width=64, **phase):
    """The rows take every position, and some hold RoBERTa's padding token, which its positions do not count."""
    arrays = shards.random_rows(ROWS, width, vocab_size)
    arrays["segment_ids"][:] = 0
    arrays["input_ids"][0, [1, 5, 6]] = arrays["input_ids"][2, 2] = 1
    shard = str(shards.write_shard(folder / "rows.hdf5", arrays))
    phase = SCHEDULE | {"train_data": shard, "eval_data": shard, "sequence_length": width} | phase
    config = {"device": "cpu", "tuning": "off", "init_from": str(folder / "start"), "phases": [phase]}
    return Job(folder, config), to_masked_lm_inputs(arrays)


@on_both_back_ends
@pytest.mark.parametrize("family", FAMILIES)
def test_five_steps(tmp_path, family, launch):
    model = save_model(tmp_path / "start", f"{family}ForMaskedLM")
    job, inputs = masked_lm_job(tmp_path, model.config.vocab_size)
    assert_same_training(job, launch, model, lambda: model(**inputs).loss)
    assert job.evaluations()[0]["eval_mlm_loss"] == pytest.approx(model(**inputs).loss.item(), rel=2e-5)

    saved = load_whole(f"{family}ForMaskedLM", job.checkpoint(1, 5))
    assert saved.config.architectures == [f"{family}ForMaskedLM"]
    scores = result_of(BERT_MODEL, "evaluate", job.checkpoint(1, 5), tmp_path / "rows.hdf5", "device=cpu")
    assert scores["loss"] == pytest.approx(saved(**inputs).loss.item(), rel=2e-5) and "nsp_loss" not in scores
    info = run_command([BERT_MODEL, "info", job.checkpoint(1, 5)])
    assert f" {saved.num_parameters()}\n" in info and f"{family}ForMaskedLM" in info


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("suffix", ["Model", "ForSequenceClassification", "ForTokenClassification"])
def test_an_encoder_is_taken_from_under_any_head(tmp_path, family, suffix):
    model = save_model(tmp_path / "start", family + suffix)
    job, _ = masked_lm_job(tmp_path, steps=1, warmup_steps=0, learning_rate=0)
    told = [line for line in warnings(job.run()) if "held out" not in line and "pad_token_id" not in line]
    assert ["has no MLM head" in line for line in told] == [True]
    saved = dict(load_whole(f"{family}ForMaskedLM", job.checkpoint(1, 1)).base_model.named_parameters())
    wanted = {name: weight for name, weight in model.base_model.named_parameters() if "pooler" not in name}
    assert saved.keys() == wanted.keys() and all(torch.equal(saved[name], wanted[name]) for name in wanted)


def from_scratch(folder, **model):
    job, inputs = masked_lm_job(folder, steps=1, warmup_steps=0, learning_rate=0)
    del job.config["init_from"]
    job.config["model"] = model | {"vocab_size": len(TOKENS)}
    return job, inputs


SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
DISTILBERT = {"model_type": "distilbert", "dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 24}


@pytest.mark.parametrize(("model_type", "family"), [("roberta", "Roberta"), ("xlm-roberta", "XLMRoberta")])
def test_a_new_roberta_is_like_the_published_ones(tmp_path, model_type, family):
    job, inputs = from_scratch(tmp_path, model_type=model_type, **SIZES)
    job.run()
    model = load_whole(f"{family}ForMaskedLM", job.checkpoint(1, 1))
    wanted = {"max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5, "hidden_act": "gelu"}
    assert {key: getattr(model.config, key) for key in wanted} == wanted
    assert model.roberta.embeddings.position_embeddings.weight[:3].any(1).tolist() == [True, False, True]
    assert job.evaluations()[0]["eval_mlm_loss"] == pytest.approx(model(**inputs).loss.item(), rel=2e-5)


def test_a_new_distilbert_may_have_sinusoids_and_ignores_token_types(tmp_path):
    job, _ = from_scratch(tmp_path, **DISTILBERT, sinusoidal_pos_embds=True)
    arrays = shards.random_rows(ROWS, 64, len(TOKENS))
    shards.write_shard(tmp_path / "rows.hdf5", arrays)
    job.run(f"tokenizer={small_config()['tokenizer']}", "model.dim=null", "model.hidden_size=18")
    model = load_whole("DistilBertForMaskedLM", job.checkpoint(1, 1))
    wanted = transformers.DistilBertModel(model.config).embeddings.position_embeddings.weight.detach()
    assert wanted.shape == (512, 18)
    np.testing.assert_allclose(model.distilbert.embeddings.position_embeddings.weight.detach(), wanted, atol=1e-7)
    loss = model(**to_masked_lm_inputs(arrays)).loss.item()
    assert job.evaluations()[0]["eval_mlm_loss"] == pytest.approx(loss, rel=2e-5)
    assert "token_type_ids" not in transformers.AutoTokenizer.from_pretrained(job.checkpoint(1, 1))("the", "owl")


@pytest.mark.parametrize(
    ("family", "setting", "message"),
    [
        ("Roberta", "phases.1.sentence_task=nsp", "is nsp, but roberta has no head for a sentence task"),
        ("DistilBert", "phases.1.sentence_task=sop", "is sop, but distilbert has no head for a sentence task"),
        ("Roberta", "phases.1.sequence_length=65", "has 64 positions, since they start at row 2 of 66"),
        ("XLMRoberta", "model.pad_token_id=0", "model.pad_token_id is 0 in this run"),
        ("Roberta", "model.position_embedding_type=relative_key", "position_embedding_type"),
        ("DistilBert", "model.activation=relu", "model.activation is 'relu'"),
        ("DistilBert", "model.n_heads=5", "model.n_heads is 5, which does not divide dim 64"),
        ("DistilBert", "model.layer_norm_eps=1e-5", "layer_norm_eps"),
        ("DistilBert", "model.tie_word_embeddings=false", "always tied"),
    ],
)
def test_what_a_family_cannot_do_is_refused(tmp_path, family, setting, message):
    save_model(tmp_path / "start", f"{family}ForMaskedLM")
    assert message in masked_lm_job(tmp_path)[0].error(setting, "--dry-run")


def test_fill_mask_prints_a_byte_level_token_as_text(tmp_path):
    save_with_own_tokenizer(tmp_path / "start", "RobertaForMaskedLM")
    text = "The  owl <mask>.\n"
    [ours] = result_of(BERT_MODEL, "fill-mask", tmp_path / "start", text, "--top", 30, "--json", "device=cpu")
    theirs = transformers.pipeline("fill-mask", str(tmp_path / "start"), top_k=30, device="cpu")(text)
    assert [guess["token_str"] for guess in ours] == [guess["token_str"] for guess in theirs]
    assert [guess["score"] for guess in ours] == pytest.approx([guess["score"] for guess in theirs], rel=1e-4)


def test_roberta_needs_a_padding_token(tmp_path):
    save_model(tmp_path / "start", "RobertaForMaskedLM")
    config = tmp_path / "start/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"pad_token_id": None}))
    assert "roberta counts its positions from the padding token" in masked_lm_job(tmp_path)[0].error("--dry-run")


def test_a_large_vocabulary_is_scored_in_slices(tmp_path):
    """XLM-R's classes, and more masked rows than the 268 whose logits fit at once."""
    sizes = {"vocab_size": 250002, "hidden_size": 4, "num_hidden_layers": 1, "intermediate_size": 4}
    model = save_model(tmp_path / "start", "XLMRobertaForMaskedLM", **sizes)
    arrays = shards.random_rows(64, 64, 250002)
    arrays["segment_ids"][:] = 0
    job, _ = masked_lm_job(tmp_path, global_batch_size=64, micro_batch_size=64, steps=1, warmup_steps=0)
    shards.write_shard(tmp_path / "rows.hdf5", arrays)
    job.run("phases.1.learning_rate=0")

    assert json.loads((job.checkpoint(1, 1) / "config.json").read_text())["transformers_version"] == "5.0.0"
    inputs = to_masked_lm_inputs(arrays)
    labels = inputs.pop("labels")
    masked = labels != -100
    assert masked.sum() > 268
    loss = torch.nn.functional.cross_entropy(model.lm_head(model.roberta(**inputs)[0][masked]), labels[masked])
    loss.backward()
    norm = torch.stack([weight.grad.double().norm() for weight in model.parameters()]).norm().item()
    assert job.steps()[0]["loss"] == pytest.approx(loss.item(), rel=2e-5)
    assert job.steps()[0]["grad_norm"] == pytest.approx(norm, rel=2e-4)
    assert job.evaluations()[0]["eval_mlm_loss"] == pytest.approx(loss.item(), rel=2e-5)
