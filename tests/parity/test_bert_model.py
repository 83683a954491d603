"""bert_model and the checkpoint importer, against transformers."""

import argparse
import json
import os
import subprocess
import sys

import pytest
import shards
import torch
import transformers
from jobs import ENVIRONMENT, PROGRAM, ROOT, SAMPLE, run_command, simulated
from peer import evaluate
from safetensors.torch import load_file, save_file
from tiny_models import TOKENS, load_whole, save_model

BERT_MODEL = PROGRAM.with_name("bert_model")


def result_of(*command):
    """Standard output must hold nothing else."""
    return json.loads(subprocess.check_output(list(map(str, command)), env=ENVIRONMENT))


@pytest.mark.parametrize(("ranks", "dtype"), [(1, "float32"), (3, "float16"), (2, "bfloat16")])
def test_evaluate_counts_each_sequence_once(tmp_path, ranks, dtype):
    model = save_model(tmp_path, "BertForPreTraining", hidden_size=8, num_hidden_layers=1).to(getattr(torch, dtype))
    model.save_pretrained(tmp_path)
    arrays = shards.random_rows(16384 + 11 if ranks == 3 else 37, 12, len(TOKENS))
    shard = shards.write_shard(tmp_path / "rows.hdf5", arrays)
    launcher, device = ["mpiexec", "-np", ranks], ["device=cpu"]
    if ranks == 2:
        launcher, device = simulated("--gpus 2") + launcher, ["precision=fp32"]
    scores = result_of(*launcher, BERT_MODEL, "evaluate", tmp_path, shard, *device)
    wanted = {name.removeprefix("eval_"): value for name, value in evaluate(model.float(), arrays, 4096).items()}
    assert {name: scores[name] for name in wanted} == pytest.approx(wanted, rel=2e-5)
    assert scores["sequences"] == len(arrays["input_ids"])


def test_evaluate_agrees_with_the_run_and_info_describes_it(job):
    job.run("eval.max_sequences=10000")
    scores = result_of(BERT_MODEL, "evaluate", job.checkpoint(2, 4), SAMPLE / "seq64", "device=cpu")
    assert scores["mlm_loss"] == pytest.approx(job.evaluations()[-1]["eval_mlm_loss"], rel=1e-6)
    info = run_command([BERT_MODEL, "info", job.checkpoint(2, 4)])
    count = sum(weight.size for weight in job.weights(2, 4).values())
    assert f" {count}\n" in info and "phase 2, step 4 of 4" in info and "BertForPreTraining" in info
    assert f"Try {job.checkpoint(2, 4)}" in run_command([BERT_MODEL, "info", job.output], status=2)


@pytest.mark.parametrize(
    ("kind", "on_gpu"), [("BertForMaskedLM", False), ("AlbertForMaskedLM", False), ("AlbertForMaskedLM", True)]
)
def test_fill_mask(tmp_path, kind, on_gpu):
    save_model(tmp_path, kind)
    text = "The [MASK] lives in the [MASK]."
    command = [BERT_MODEL, "fill-mask", tmp_path, text, "precision=fp32", "device=" + ("cuda" if on_gpu else "cpu")]
    ours = result_of(*(simulated() if on_gpu else []), *command, "--json")
    theirs = transformers.pipeline("fill-mask", str(tmp_path))(text)
    for guesses, wanted in zip(ours, theirs, strict=True):
        assert [guess["token"] for guess in guesses] == [guess["token"] for guess in wanted]
        assert [guess["score"] for guess in guesses] == pytest.approx([guess["score"] for guess in wanted], rel=1e-4)


def test_what_cannot_be_used_is_named(tmp_path):
    def error(*arguments):
        return run_command([BERT_MODEL, "fill-mask", tmp_path, *arguments, "device=cpu"], status=2)

    save_model(tmp_path, "BertForQuestionAnswering")
    assert "has no MLM head" in error("[MASK]")
    save_model(tmp_path, "AlbertForMaskedLM")
    assert "has no [MASK]" in error("the owl") and "the model takes 64" in error("[MASK] " * 70)
    weights = load_file(tmp_path / "model.safetensors")
    save_file(weights | {"predictions.dense.bias": torch.zeros(3)}, tmp_path / "model.safetensors")
    assert "predictions.dense.bias has shape [3]" in error("[MASK]")
    (tmp_path / "vocab.txt").unlink()
    assert "has no tokenizer" in error("[MASK]")
    (tmp_path / "config.json").write_text('{"model_type": "albert", "num_hidden_groups": 2}')
    assert "num_hidden_groups" in error("[MASK]")
    (tmp_path / "config.json").write_text('{"model_type": "deberta"}')
    assert "is 'deberta'. Use one of: bert, albert, distilbert, modernbert, roberta, xlm-roberta" in error("[MASK]")


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def import_checkpoint(folder, *arguments, status=0):
    script = ROOT / "scripts/import_checkpoint.py"
    return run_command([sys.executable, script, folder / "saved.pt", folder / "imported", *arguments], status)


@pytest.mark.parametrize(
    ("source", "dtype"), [("llm-pytorch", "float32"), ("llm-pytorch", "bfloat16"), ("nvidia", "float16")]
)
def test_a_peer_s_checkpoint_is_imported_and_none_of_its_code_runs(tmp_path, source, dtype):
    model = save_model(tmp_path / "start", "BertForPreTraining").to(getattr(torch, dtype))
    optimizer = torch.optim.AdamW(model.parameters())
    state = model.state_dict()
    state["bert.pooler.dense.weight"] = state["bert.pooler.dense.weight"].T.contiguous().T
    if source == "nvidia":
        state = {
            name: torch.cat([value, value[:6]]) if len(value) == len(TOKENS) else value for name, value in state.items()
        }
        state = {"module." + name.replace("pooler.dense", "pooler.dense_act"): value for name, value in state.items()}
    others = {"scheduler": torch.optim.lr_scheduler.LinearLR(optimizer), "args": argparse.Namespace(seed=1)}
    saved = others | {"model": state, "optimizer": optimizer.state_dict(), "extra": MakesAFolder(tmp_path / "ran")}
    torch.save(saved, tmp_path / "saved.pt", _use_new_zipfile_serialization=source != "nvidia")
    import_checkpoint(tmp_path, "--heads", 2, "--vocab", SAMPLE / "vocab.txt")
    assert not (tmp_path / "ran").exists()
    imported = load_whole("BertForPreTraining", tmp_path / "imported").state_dict()
    assert all(torch.equal(imported[name], value.float()) for name, value in model.state_dict().items())
    run_command([BERT_MODEL, "fill-mask", tmp_path / "imported", "the [MASK]", "device=cpu"])
    assert "exists already" in import_checkpoint(tmp_path, status=2)


def test_the_importer_names_what_is_wrong(tmp_path):
    assert "pip install numpy" in run_command([sys.executable, "-S", ROOT / "scripts/import_checkpoint.py"], status=2)
    torch.save({"model": {"weight": torch.ones(2)}}, tmp_path / "saved.pt")
    assert "has no tensor bert.embeddings.word_embeddings.weight" in import_checkpoint(tmp_path, status=2)
    (tmp_path / "saved.pt").write_bytes((tmp_path / "saved.pt").read_bytes()[:-30])
    assert "Copy it again" in import_checkpoint(tmp_path, status=2) and not (tmp_path / "imported").exists()
