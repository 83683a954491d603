"""Runs the tutorials' commands as they are written, from the checkout and from an installation."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from jobs import BUILD, ROOT, run_command, some
from schedulers import Pbs, write_script
from tiny_models import save_model


class Reader:
    """Types each block into one shell, as far as its folder and its exported variables go."""

    def __init__(self, folder, tutorial, home, programs, variables):
        self.folder = folder
        self.blocks = some(
            re.findall(r"^```(\w+)\n(.*?)^```", (home / "docs/tutorials" / tutorial).read_text(), re.M | re.S)
        )
        path = [programs, variables.pop("PATH")]
        self.variables = variables | {"BERT_HOME": str(home), "PATH": os.pathsep.join(map(str, path))}
        self.printed = ""

    def follow(self, after_block=lambda block: None):
        record = self.folder / "last folder"
        for language, block in self.blocks:
            script = f"set -euo pipefail\n{block}\npwd > {shlex.quote(str(record))}"
            command = {"sh": ["bash", "-c", script], "python": [sys.executable, "-c", block]}[language]
            self.printed += run_command(command, 0, self.variables, self.folder)
            self.folder = Path(record.read_text().rstrip("\n"))
            after_block(block)


@pytest.fixture(params=["checkout", "installation"])
def places(request, tmp_path):
    """BERT_HOME, and the folder of the programs."""
    if request.param == "checkout":
        return ROOT, BUILD / "bin"
    run_command(["cmake", "--install", BUILD, "--prefix", tmp_path / "prefix"])
    return tmp_path / "prefix/share/bert_pretrain", tmp_path / "prefix/bin"


def test_from_raw_text_to_bert_under_pbs(tmp_path, places):
    pbs = Pbs(tmp_path, real=True)
    reader = Reader(pbs.folder, "pbs-cluster.md", *places, dict(pbs.site_variables))
    # A job gets only the variables that qsub was told to pass, and the checkout may have been built elsewhere.
    build = {"BERT_BUILD_DIR": str(BUILD) if places[0] == ROOT else ""}

    def run_the_job(block):
        if block.startswith("qsub"):
            assert pbs.run(environment=build) is None and pbs.status == 0, pbs.log

    reader.follow(run_the_job)
    status = json.loads((reader.folder / "run/status.json").read_text())
    assert (status["state"], status["phase"]) == ("finished", 2)
    assert float(re.findall(r"eval_mlm_loss: (\S+)", reader.printed)[-1]) < 1
    assert re.search(r"^\W*[\d.]*\W*barn\b", reader.printed, re.M), reader.printed[-600:]
    assert (reader.folder / "loss.png").exists() and (reader.folder / "my-bert/README.md").exists()


def test_adapting_a_public_model(tmp_path, places):
    """In place of the download there is a tiny DistilBERT, whose vocabulary spells most words letter by letter."""
    from transformers import DistilBertTokenizer

    letters = "abcdefghijklmnopqrstuvwxyz.,"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    save_model(tmp_path / "hub", "DistilBertForMaskedLM", vocab_size=len(tokens), max_position_embeddings=512)
    (tmp_path / "hub/vocab.txt").write_text("\n".join(tokens))
    DistilBertTokenizer.from_pretrained(tmp_path / "hub").save_pretrained(tmp_path / "hub")
    # Its arguments are: download MODEL FILE... --local-dir FOLDER
    write_script(tmp_path / "bin/hf", 'mkdir "${!#}" && for file in "${@:3:$#-4}"; do cp "$HUB/$file" "${!#}"; done')
    variables = {
        "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
        "HUB": str(tmp_path / "hub"),
        "HOME": str(tmp_path),
    }
    reader = Reader(tmp_path, "adapt-a-model.md", *places, variables | {"BERT_BUILD_DIR": str(places[1].parent)})
    reader.follow()

    before, after = map(float, re.findall(r"eval_mlm_loss: (\S+)", reader.printed))
    assert after < before and "the tokenizer adds 10 tokens" in reader.printed
    summary = json.loads((reader.folder / "runs/compare/summary.json").read_text())
    assert [(trial["score"], len(trial["by_seed"])) for trial in summary] == [("f1", 2)] * 2 + [("f1_micro", 2)] * 2
    assert "'entity_group'" in reader.printed and (reader.folder / "field-bert/model.safetensors").exists()
