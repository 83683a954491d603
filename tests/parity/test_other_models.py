"""ALBERT and the fine-tuning heads against transformers, on the CPU and on simulated GPUs."""

import json

import pytest
import shards
import torch
import transformers
from jobs import Job
from peer import Lamb, to_inputs
from test_against_transformers import RATE, assert_same_change, assert_same_steps
from tiny_models import TOKENS, load_whole, save_model, save_with_own_tokenizer, sentences, write_squad

ROWS = 7
ALL_FAMILIES = ["Bert", "Albert", "DistilBert", "Roberta", "XLMRoberta", "ModernBert"]
SCHEDULE = {"global_batch_size": ROWS, "micro_batch_size": 3, "steps": 5, "warmup_steps": 2, "learning_rate": RATE}
on_both_back_ends = pytest.mark.parametrize(
    "launch", [{"ranks": 2}, {"ranks": 2, "gpus": "--gpus 2"}], ids=["cpu", "gpu"]
)


def assert_same_training(job, launch, model, loss_of):
    """Every step takes all the examples, so the peer need not know our order."""
    job.run("precision=fp32", "self_check=false", **launch)
    model.double()
    start = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    assert_same_steps(job.steps(), loss_of, Lamb(model))
    assert_same_change(job.weights(1, 5), model, start)


def albert_job(tmp_path):
    model = save_model(tmp_path / "start", "AlbertForPreTraining")
    arrays = shards.random_rows(ROWS, 40, len(TOKENS))
    phase = SCHEDULE | {"train_data": str(shards.write_shard(tmp_path / "rows.hdf5", arrays)), "sequence_length": 40}
    job = Job(tmp_path, {"device": "cpu", "init_from": str(tmp_path / "start"), "phases": [phase]})
    inputs = to_inputs(arrays)
    inputs["sentence_order_label"] = inputs.pop("next_sentence_label")
    return job, model, lambda: model(**inputs).loss


@on_both_back_ends
def test_albert(tmp_path, launch):
    job, model, loss_of = albert_job(tmp_path)
    assert_same_training(job, launch, model, loss_of)

    load_whole("AlbertForPreTraining", job.checkpoint(1, 5))
    masked_lm, report = transformers.AlbertForMaskedLM.from_pretrained(job.checkpoint(1, 5), output_loading_info=True)
    assert not report["missing_keys"]
    assert masked_lm.predictions.decoder.weight is masked_lm.albert.embeddings.word_embeddings.weight


def token_range(row, start, end):
    """The context's first and last tokens that touch these characters. A lone ▁ shares its word's first letter."""
    context = [index for index, sequence in enumerate(row.sequence_ids()) if sequence == 1]
    touching = [at for at in context if row.token_to_chars(at).start < end and row.token_to_chars(at).end > start]
    return [touching[0], touching[-1]]


def squad_job(tmp_path, family):
    model = save_with_own_tokenizer(tmp_path / "start", f"{family}ForQuestionAnswering")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "start")
    questions, rows = [], []
    for i, (question, context) in enumerate(zip(sentences(ROWS), sentences(ROWS, 1, 40), strict=True)):
        words = context.split()
        first = i % len(words)
        answer, start = " ".join(words[first : first + 2]), sum(len(word) + 1 for word in words[:first])
        questions.append((question, context, start, answer if i != 3 else None))
        row = tokenizer(question, context, return_tensors="pt")
        places = token_range(row, start, start + len(answer)) if i != 3 else [0, 0]
        rows.append(
            dict(row) | dict(zip(["start_positions", "end_positions"], torch.tensor(places)[:, None], strict=True))
        )
    data = {"task": "squad", "train_data": write_squad(tmp_path / "train.json", questions), "sequence_length": 64}
    job = Job(tmp_path, SCHEDULE | data | {"device": "cpu", "init_from": str(tmp_path / "start")})
    # One unpadded row at a time, since transformers' softmax would cover the padding.
    return job, model, lambda: sum(model(**row).loss for row in rows) / ROWS


@on_both_back_ends
@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_squad(tmp_path, launch, family):
    job, model, loss_of = squad_job(tmp_path, family)
    assert_same_training(job, launch, model, loss_of)
    load_whole(f"{family}ForQuestionAnswering", job.output / "model")


def classification_job(tmp_path, family, classes, pairs, keys):
    model = save_with_own_tokenizer(
        tmp_path / "start", f"{family}ForSequenceClassification", num_labels=classes, **keys
    )
    texts = {"sentence1": sentences(ROWS), "sentence2": sentences(ROWS, 1)} if pairs else {"sentence": sentences(ROWS)}
    labels = [i % classes if classes > 1 else i / 4 - 1 for i in range(ROWS)]
    lines = [json.dumps({key: texts[key][i] for key in texts} | {"label": labels[i]}) for i in range(ROWS)]
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    data = dict.fromkeys(["train_data", "eval_data"], str(tmp_path / "rows.jsonl")) | {"sequence_length": 64}
    job = Job(
        tmp_path, SCHEDULE | data | {"task": "classification", "device": "cpu", "init_from": str(tmp_path / "start")}
    )
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "start")(
        *texts.values(), padding=True, return_tensors="pt"
    )
    targets = torch.tensor(labels, dtype=torch.int64 if classes > 1 else torch.float64)
    return job, model, dict(inputs, labels=targets)


on_every_classifier = pytest.mark.parametrize(
    ("family", "classes", "pairs", "keys"),
    [
        ("Bert", 3, True, {}),
        ("Bert", 1, True, {}),
        ("Albert", 2, False, {}),
        ("DistilBert", 3, True, {}),
        ("Roberta", 3, True, {}),
        ("XLMRoberta", 3, True, {}),
        ("ModernBert", 3, True, {"classifier_pooling": "mean"}),
        ("ModernBert", 1, False, {"classifier_pooling": "cls"}),
    ],
)


@on_both_back_ends
@on_every_classifier
def test_classification_and_regression(tmp_path, launch, family, classes, pairs, keys):
    job, model, inputs = classification_job(tmp_path, family, classes, pairs, keys)
    assert_same_training(job, launch, model, lambda: model(**inputs).loss)
    del inputs["labels"]

    logits = load_whole(f"{family}ForSequenceClassification", job.output / "model")(**inputs).logits
    wanted = [f"LABEL_{i}" for i in logits.argmax(1)] if classes > 1 else pytest.approx(logits[:, 0].tolist(), abs=1e-5)
    assert job.written("predictions.json") == wanted
