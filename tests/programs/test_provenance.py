"""run.json, and the resolved config in it."""

import datetime
import json
import shutil
import socket
import time

import pytest
import yaml
from jobs import PROGRAM, ROOT, SAMPLE, Job, assert_same_run, run_command, warnings
from tiny_models import save_model, write_squad


def test_each_launch_is_recorded_here_and_in_the_checkpoints(job):
    began = time.time()
    job.run("--stop-after", 2, "log.every_seconds=5", ranks=2)
    job.run()
    job.run()  # which has nothing to do
    record = job.written("run.json")
    first, second = record["launches"]
    assert first["command"] == job.command("--stop-after", 2, "log.every_seconds=5")
    assert (first["ranks"], first["hosts"], first["device"][:3]) == (2, [socket.gethostname()], "cpu")
    assert [(launch["phase"], launch["step"]) for launch in (first, second)] == [(1, 0), (1, 2)]
    assert [launch["config"]["log"]["every_seconds"] for launch in (first, second)] == [5, 0]
    assert began - 1 <= datetime.datetime.fromisoformat(first["time"]).timestamp() <= time.time()
    version = run_command([PROGRAM, "--version"])
    assert version.startswith(f"bert_pretrain {first['version']}\ncommit: {first['commit'] or 'unknown'}\n")
    assert json.loads((job.checkpoint(2, 4) / "run.json").read_text()) == record
    early = json.loads((job.checkpoint(1, 2) / "run.json").read_text())
    assert early["launches"] == [first] and early["id"] == record["id"]


def test_the_commit_is_the_checkout_s(tmp_path):
    def noted():
        script = ROOT / "cmake/commit.cmake"
        run_command(["cmake", f"-DSOURCE_DIR={tmp_path}", f"-DOUTPUT={tmp_path}/commit.cpp", "-P", script])
        return (tmp_path / "commit.cpp").read_text().split('"')[1]

    assert noted() == ""
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run_command([*git, "init"])
    run_command([*git, "commit", "--allow-empty", "--message", "Start"])
    commit = run_command([*git, "rev-parse", "HEAD"]).strip()
    assert noted() == commit
    (tmp_path / "CMakeLists.txt").touch()
    assert noted() == f"{commit}-dirty"


def run_again(job, tmp_path, program=PROGRAM):
    """From another working folder, with nothing but the recorded config."""
    again = Job(tmp_path / "again")
    config = job.written("run.json")["launches"][-1]["config"]
    (again.folder / "config.json").write_text(json.dumps(config))
    log = run_command([program, "config.json", "output_dir=out"], cwd=again.folder)
    assert not warnings(log)
    assert again.written("run.json")["launches"][0]["config"] == config | {"output_dir": str(again.output)}
    assert_same_run(again, job)


def test_a_fresh_run_from_the_recorded_config_ends_on_the_same_bits(job, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(job.config["model"]))
    job.config |= {"model": str(tmp_path / "model.json"), "tokenizer": "data/sample/vocab.txt"}
    sources = [
        {"name": name, "path": f"data/sample/seq32/*training_{number}.hdf5", "weight": weight}
        for name, number, weight in (("web", 0, 7), ("books", 1, 11))
    ]
    job.config["phases"][0] |= {"train_data": sources, "eval_data": {"general": "data/sample/seq32"}}
    overrides = ["seed=7", "phases.1.train_data.web.weight=3", "phases.2.tokens=1K", "phases.2.warmup_ratio=0.5"]
    job.run(*overrides, "phases.2.global_batch_tokens=300", "freeze=*.embeddings.*")
    (tmp_path / "model.json").unlink()
    run_again(job, tmp_path)


@pytest.mark.parametrize("task", ["squad", "classification"])
def test_and_so_does_fine_tuning(tmp_path, task):
    save_model(tmp_path / "start", "BertForPreTraining")
    (tmp_path / "rows.csv").write_text("words,kind\nthe owl,a\nthe lion,b\nowl,a\nlion,b\n")
    squad = write_squad(tmp_path / "squad.json", [("lion", "the owl", 4, "owl")])
    own = {
        "squad": {"train_data": str(squad), "eval_data": str(squad), "max_answer_length": 3, "max_query_length": 4},
        "classification": {"train_data": str(tmp_path / "rows.csv"), "text_columns": "words", "label_column": "kind"},
    }
    config = {"task": task, "device": "cpu", "threads": 1, "init_from": str(tmp_path / "start"), "epochs": 2}
    job = Job(tmp_path, config | {"sequence_length": 32, "global_batch_size": 2} | own[task])
    assert f"the model is in {job.output}/model. " in job.run().splitlines()[-1]
    run_again(job, tmp_path, PROGRAM.with_name("bert_finetune"))


def printed_config(job, *arguments):
    return json.loads(run_command(job.command("--print-config", *arguments)))


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_a_shipped_config_resolves_to_one_that_resolves_to_itself(tmp_path, path):
    job = Job(tmp_path, yaml.safe_load(path.read_text()))
    assert job.config["log"]["every_seconds"] > 0
    job.config["tokenizer"] = str(SAMPLE / "vocab.txt")
    if "init_from" in job.config:
        assert job.config["eval"]["at_start"]
        kind = "ModernBertForMaskedLM" if "ModernBERT" in job.config["init_from"] else "BertForPreTraining"
        save_model(tmp_path / "start", kind, max_position_embeddings=8192)
        job.config["init_from"] = str(tmp_path / "start")
    job.config = printed_config(job)
    assert printed_config(job) == job.config and not job.output.exists()


@pytest.mark.parametrize("model", [{"model_type": "distilbert"}, {"model_type": "xlm-roberta"}, {"pad_token_id": None}])
def test_a_model_s_file_is_spelt_out(job, tmp_path, model):
    (tmp_path / "config.json").write_text(json.dumps(model))
    job.config |= {"model": str(tmp_path), "tokenizer": None}
    job.config = printed_config(job)
    assert printed_config(job) == job.config and "config_file" not in job.config["model"]
    assert (job.config["model"]["pad_token_id"] == "none") == ("pad_token_id" in model)


def test_a_link_that_moves_is_recorded_as_where_it_led(job, unbroken):
    config = printed_config(job, f"init_from={unbroken.output}/checkpoints/latest")
    assert config["init_from"] == str(unbroken.checkpoint(2, 4))


@pytest.mark.parametrize("text", [None, '{"launches": [{"ti'])
def test_a_lost_record_is_taken_from_the_checkpoint(job, text):
    job.run("--stop-after", 2)
    before = job.written("run.json")
    (job.output / "run.json").write_text(text) if text else (job.output / "run.json").unlink()
    assert len(warnings(job.run())) == bool(text)
    after = job.written("run.json")
    assert after["id"] == before["id"] and after["launches"][:-1] == before["launches"]


def test_a_file_of_the_user_s_is_never_replaced(job):
    job.run("--stop-after", 2)
    (job.output / "run.json").write_text('{"mine": 1}')
    assert "only the checkpoints record the launches" in job.run()
    assert len(json.loads((job.checkpoint(2, 4) / "run.json").read_text())["launches"]) == 2
    shutil.rmtree(job.output / "checkpoints")
    assert "run.json was not written by this program" in job.error()
    assert job.written("run.json") == {"mine": 1}
