"""bert_model export, and bert_model evaluate with a checkpoint's own settings."""

import json
import shutil
import socket

import pytest
import torch
import transformers
from huggingface_hub import ModelCard
from jobs import PROGRAM, ROOT, SAMPLE, Job, contents, run_command
from safetensors.torch import load_file
from tiny_models import save_model

BERT_MODEL = PROGRAM.with_name("bert_model")
LONG_TEXT = "the owl lives in the barn . " * 200


def export(*arguments, **options):
    return run_command([BERT_MODEL, "export", *arguments], **options)


@pytest.mark.parametrize(
    ("name", "dtype"), [("fp32", torch.float32), ("bf16", torch.bfloat16), ("FP16", torch.float16)]
)
def test_an_export_loads_in_transformers_and_truncates(unbroken, tmp_path, name, dtype):
    folder = tmp_path / "my model"
    export(unbroken.output, folder, "--dtype", name)
    files = {"README.md", "config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"}
    assert {path.name for path in folder.iterdir()} == files
    trained, stored = (load_file(place / "model.safetensors") for place in (unbroken.checkpoint(2, 4), folder))
    torch.testing.assert_close(stored, {key: value.to(dtype) for key, value in trained.items()}, rtol=0, atol=0)

    model, report = transformers.AutoModelForPreTraining.from_pretrained(folder, output_loading_info=True)
    assert model.dtype == dtype and not any(report.values())
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(LONG_TEXT, truncation=True, return_tensors="pt")
    assert inputs["input_ids"].shape == (1, 128) and model(**inputs).prediction_logits.isfinite().all()
    Job(tmp_path / "next").run(f"init_from={folder}", "--dry-run")


def test_the_card_tells_the_run_s_story_and_nothing_of_the_machine(job, tmp_path):
    start = tmp_path / "hub/models--some-lab--tiny-bert/snapshots/0123"
    save_model(start, "BertForPreTraining", max_position_embeddings=64)
    settings = start / "tokenizer_config.json"
    local = {"name_or_path": str(start), "special_tokens_map_file": f"{start}/special_tokens_map.json"}
    settings.write_text(json.dumps(local))
    job.config |= {"init_from": str(start), "model": None, "tokenizer": None, "freeze": ["*.pooler.*"]}
    job.config["phases"][0]["train_data"] = [{"name": "web", "path": str(SAMPLE / "seq32"), "weight": 3}]
    job.run("--stop-after", 2, ranks=2)
    job.run("phases.1.learning_rate=0.004", "--accept-changes")
    export(job.output, tmp_path / "public")

    card = ModelCard.load(tmp_path / "public/README.md")
    assert (card.data.pipeline_tag, card.data.base_model) == ("fill-mask", "some-lab/tiny-bert")
    last = job.evaluations()[-1]
    for words in [
        f"seen {job.steps()[-1]['tokens_seen']} tokens",
        "| setting | phase 1 | phase 1, after step 2 | phase 2 |",
        "| learning_rate | 0.01 | 0.004 | 0.01 |",
        "| sources (weights) | web (3) | web (3) |  |",
        r"\*.pooler.\*",
        f"| mlm_accuracy | {last['eval_mlm_accuracy']:.6g} |",
        f"| {job.written('run.json')['launches'][0]['device']} | 2 | 1 |",
    ]:
        assert words in card.text
    for path, content in contents(tmp_path / "public").items():
        assert not any(str(folder).encode() in content for folder in (tmp_path, ROOT)), path
    assert socket.gethostname() not in card.content.replace("|", " ").split()


def test_the_best_and_an_unfinished_run(job, tmp_path):
    job.config["phases"][0] |= {"steps": 9, "learning_rate": 0.6, "schedule": "constant"}
    job.config |= {"checkpoint": {"every_steps": 1}, "eval": {"every_steps": 1, "max_sequences": 25}}
    job.run("--stop-after", 8)
    best = min(job.evaluations(), key=lambda record: record["eval_mlm_loss"])["step"]
    assert "is not finished" in export(job.output, tmp_path / "latest") and best < 8
    export(job.output, tmp_path / "best", "--best")
    for name, step in (("latest", 8), ("best", best)):
        stored, trained = (
            load_file(place / "model.safetensors") for place in (tmp_path / name, job.checkpoint(1, step))
        )
        torch.testing.assert_close(stored, trained, rtol=0, atol=0)


def test_a_released_checkpoint_is_exported_with_its_length(tmp_path):
    export(ROOT / "tests/released/format-1/out", tmp_path, "--dtype", "bf16")
    positions = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path).config.max_position_embeddings
    assert len(transformers.AutoTokenizer.from_pretrained(tmp_path)(LONG_TEXT, truncation=True).input_ids) == positions
    assert "| learning_rate |" in (tmp_path / "README.md").read_text()


def test_a_fine_tuned_model_keeps_its_labels(unbroken, tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\nthe owl,bird\nthe lion,cat\n")
    data = dict.fromkeys(["train_data", "eval_data"], str(tmp_path / "rows.csv"))
    start = {"init_from": str(unbroken.checkpoint(2, 4)), "eval": {"at_start": True}}
    job = Job(tmp_path, {"task": "classification", "device": "cpu", "epochs": 2} | data | start)
    job.run()
    assert job.records()[0]["step"] == 0 and "eval_accuracy" in job.records()[0]
    assert "no best checkpoint" in export(job.output, tmp_path / "public", "--best", status=2)
    export(job.output, tmp_path / "public", "--dtype", "bf16")
    card = ModelCard.load(tmp_path / "public/README.md")
    assert f"| accuracy | {job.written('results.json')['accuracy']:.6g} |" in card.text
    classify = transformers.pipeline(card.data.pipeline_tag, tmp_path / "public", top_k=None)
    assert {guess["label"] for guess in classify(LONG_TEXT, truncation=True)[0]} == {"bird", "cat"}


def test_a_tokenizer_can_be_added_afterwards(job, unbroken, tmp_path):
    job.run("tokenizer=null", "model.vocab_size=146")
    assert "pass --tokenizer" in export(job.output, tmp_path / "bare")
    other = ["--tokenizer", SAMPLE / "bpe/tokenizer"]
    assert "have rows for 146" in export(job.output, tmp_path / "public", *other, status=2)
    assert "not the tokenizer" in export(unbroken.output, tmp_path / "public", *other, status=2)
    export(job.output, tmp_path / "public", "--tokenizer", SAMPLE / "vocab.txt")
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "public").model_max_length == 128


def test_a_refused_export_leaves_nothing(job, unbroken, tmp_path):
    job.run("model.initializer_range=1e5", "phases.1.learning_rate=0", "--stop-after", 1)
    damaged = shutil.copytree(unbroken.checkpoint(2, 4), tmp_path / "damaged")
    (damaged / "model.safetensors").write_bytes(b"half")
    place = tmp_path / "place"
    place.mkdir()
    (place / "mine").write_text("mine")
    for arguments, words in [
        ([job.output, place / "new", "--dtype", "fp16"], "too large for fp16"),
        ([unbroken.output, place / "new", "--dtype", "int8"], "fp32,bf16,fp16"),
        ([unbroken.output, place], "not an empty folder"),
        ([unbroken.output, place / "mine/new"], "cannot be made"),
        ([unbroken.output, ""], "DIR is empty"),
        ([unbroken.checkpoint(2, 4), place / "new", "--best"], "is one checkpoint"),
        ([damaged, place / "new"], "is damaged"),
        ([SAMPLE, place / "new"], "neither a checkpoint nor a run"),
    ]:
        assert words in export(*arguments, status=2)
        assert [path.name for path in place.iterdir()] == ["mine"]


def evaluate(checkpoint, *arguments, launcher=()):
    text = run_command([*launcher, BERT_MODEL, "evaluate", checkpoint, *arguments, "device=cpu"])
    return json.loads(text[text.index("{\n") : text.rindex("}") + 1]), text


def test_a_damaged_record_is_named(unbroken, tmp_path):
    checkpoint = shutil.copytree(unbroken.checkpoint(2, 4), tmp_path / "checkpoint")
    (checkpoint / "run.json").write_text('{"launches": [')
    for text in (export(checkpoint, tmp_path / "public"), evaluate(checkpoint, SAMPLE / "seq32")[1]):
        assert "run.json is not as the run wrote it" in text


def test_evaluate_repeats_the_run_s_own_figure(job):
    shards = SAMPLE / "bpe"
    job.config["tokenizer"] = str(shards / "tokenizer")
    phase = {"train_data": str(shards), "eval_data": str(shards), "masking": "whole_word", "mlm_probability": 0.3}
    job.config["phases"][0] |= phase | {"sentence_task": "none", "full_sentences": True}
    job.config["phases"][1] |= phase | {"eval_data": {"a": str(shards), "b": f"{shards}/*training*"}}
    job.run()
    for phase, own in enumerate(job.evaluations(), 1):
        figures = {key.removeprefix("eval_"): value for key, value in own.items() if key.startswith("eval_")}
        scores, _ = evaluate(job.checkpoint(phase, 4), launcher=["mpiexec", "-np", phase])
        assert scores.pop("sequences") == 25 * phase and scores.pop("masked_tokens") > 0
        assert scores == pytest.approx(figures, rel=1e-6)

    first = job.checkpoint(1, 4)
    scores, text = evaluate(first, shards)
    assert scores["loss"] == pytest.approx(job.evaluations()[0]["eval_loss"], rel=1e-6) and "only 25 sequences" in text
    assert evaluate(first, "eval.max_sequences=null")[0]["sequences"] > 25
    assert evaluate(first, "mlm_probability=null")[0]["masked_tokens"] < 0.7 * scores["masked_tokens"]


def test_evaluate_still_takes_rows_that_the_run_s_settings_do_not_fit(job, tmp_path):
    job.run("phases.1.mlm_probability=0.3", "--stop-after", 4)
    assert evaluate(job.checkpoint(1, 4), SAMPLE / "seq64", "eval.max_sequences=null")[0]["sequences"] == 470
    assert evaluate(job.checkpoint(1, 4))[0]["loss"] == pytest.approx(job.evaluations()[0]["eval_loss"], rel=1e-6)
    save_model(tmp_path / "public", "BertForPreTraining")
    assert "Give DATA" in run_command([BERT_MODEL, "evaluate", tmp_path / "public"], status=2)
