"""Phases that train on several named sources, each with a weight."""

import json
import re
import shutil
import signal
from pathlib import Path
from typing import Any

import pytest
import shards
from jobs import SAMPLE, Job, assert_same_run, fault, small_config, trained_contents, warnings
from texts import bert_data

Config = dict[str, Any]
ROWS = {"web": 400, "papers": 40, "code": 100}


@pytest.fixture(scope="module")
def data(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder of pre-masked rows for each source, in several shards so that several ranks read."""
    folder = tmp_path_factory.mktemp("sources")
    for seed, (name, rows) in enumerate(ROWS.items()):
        for part in range(4):
            shards.write_shard(
                folder / name / f"{name}_{part}.hdf5", shards.random_rows(rows // 4, 32, seed=4 * seed + part)
            )
    return folder


def sources(data: Path, **weights: float) -> list[Config]:
    return [{"name": name, "path": str(data / name), "weight": weight} for name, weight in weights.items()]


def config_with(train_data: object, **keys: object) -> Config:
    config: Config = small_config() | {"reproducible": True}
    config["phases"] = [config["phases"][0] | {"train_data": train_data, "eval_data": None, "steps": 8} | keys]
    return config


def documents_config() -> Config:
    """Whole documents, whose streams have gaps, in a growing batch of tokens and for a budget of tokens."""
    folder = SAMPLE / "bpe"
    files = {"web": "corpus_training_0000.hdf5", "papers": "corpus_test_0000.hdf5"}
    mixture = [
        {"name": name, "path": str(folder / files[name]), "weight": w} for name, w in [("web", 7), ("papers", 3)]
    ]
    sizes = {"global_batch_size": None, "global_batch_tokens": 500, "batch_warmup": {"from": 64, "steps": 3}}
    config = config_with(mixture, sequence_length=64, steps=None, tokens=3000, **sizes)
    config["model"]["model_type"] = "modernbert"
    return config | {"tokenizer": str(folder / "tokenizer")}


def places(job: Job, step: int) -> dict[str, Config]:
    state = json.loads((job.checkpoint(1, step) / "trainer_state.json").read_text())
    return {source["name"]: source for source in state["sources"]}


@pytest.mark.parametrize("kind", ["rows", "documents"])
def test_70_30_has_the_same_bits_on_1_2_and_3_ranks_across_a_pause(tmp_path: Path, data: Path, kind: str) -> None:
    config = config_with(sources(data, web=0.7, papers=0.3)) if kind == "rows" else documents_config()
    config["phases"][0]["micro_batch_size"] = 2
    unbroken = Job(tmp_path / "unbroken", config)
    unbroken.run()
    last = unbroken.status()[1:]
    for step in unbroken.steps():
        counts = step["source_sequences"]
        assert abs(counts["web"] - 0.7 * step["sequences"]) < 1 and sum(counts.values()) == step["sequences"]
        assert sum(step["source_tokens"].values()) == step["tokens"]
    for before, after in [(2, 3), (3, 1), (1, 2)]:
        job = Job(tmp_path / f"{before}-{after}", config)
        job.run("--stop-after", 3, ranks=before)
        job.run(ranks=after)
        assert trained_contents(job.checkpoint(*last)) == trained_contents(unbroken.checkpoint(*last))
        assert [step["source_tokens"] for step in job.steps()] == [step["source_tokens"] for step in unbroken.steps()]


def test_a_kill_another_order_another_scale_and_a_move_change_nothing(tmp_path: Path, data: Path) -> None:
    config = config_with(sources(data, web=0.7, papers=0.29, code=0.01), steps=12) | {"checkpoint": {"every_steps": 2}}
    unbroken, job = Job(tmp_path / "unbroken", config), Job(tmp_path / "killed", config)
    unbroken.run()
    assert sum(step["source_sequences"]["code"] for step in unbroken.steps()) in (1, 2)
    job.run(status=-signal.SIGKILL, environment=fault("write", "metrics.jsonl", first=6, signal=signal.SIGKILL))
    job.config["phases"][0]["train_data"] = sources(
        shutil.copytree(data, tmp_path / "moved"), code=1, papers=29, web=70
    )
    assert "resuming from" in job.run()
    assert_same_run(job, unbroken)


def test_one_source_trains_as_its_plain_path_does(tmp_path: Path, data: Path) -> None:
    plain = Job(tmp_path / "plain", config_with(str(data / "papers"), steps=None, epochs=2))
    named = Job(tmp_path / "named", config_with(sources(data, papers=5), steps=None, epochs=2))
    assert "source " not in plain.run() and "100% of the sequences" in named.run()
    assert all(step["source_sequences"] == {"papers": 11} for step in named.steps())
    assert [{key: step[key] for key in plain.results()[0]} for step in named.results()] == plain.results()
    assert "source" not in (plain.checkpoint(1, 8) / "trainer_state.json").read_text() + str(plain.records())


def test_the_dry_run_and_the_log_foretell_each_source_s_tokens_and_passes(tmp_path: Path) -> None:
    job = Job(tmp_path, documents_config())
    logs = [job.run("--dry-run"), job.run("--stop-after", 2), job.run()]
    for name, percent in [("web", 70), ("papers", 30)]:
        tokens = sum(step["source_tokens"][name] for step in job.steps())
        passes = re.findall(rf"source {name} up to phase 1 .* \| {tokens} tokens \| ([\d.]+) passes", logs[-1])[0]
        for log in logs:
            assert f"source {name} of phase 1: {percent}% of the sequences | {tokens} tokens | {passes} passes" in log
    assert job.steps()[-2]["phase_tokens"] < 3000 <= job.steps()[-1]["phase_tokens"]


def test_a_source_that_is_repeated_or_never_reached_gets_a_warning(tmp_path: Path, data: Path) -> None:
    job = Job(tmp_path, config_with(sources(data, web=1, papers=1), global_batch_size=10))
    assert warnings(job.run("--dry-run")) == []
    for arguments in (["--dry-run"], ["--stop-after", "1"]):
        (warning,) = warnings(job.run("phases.1.steps=80", *arguments))
        assert "repeats source papers: 10 passes" in warning and "Lower its weight" in warning
    (warning,) = warnings(job.run("phases.1.train_data.papers.weight=1e-6", "--dry-run"))
    assert "before source papers is due a sequence" in warning


def test_the_guard_names_each_change_and_accepted_sources_go_on(tmp_path: Path, data: Path) -> None:
    job = Job(tmp_path, config_with(sources(data, web=0.7, papers=0.3), global_batch_size=10))
    job.run("--stop-after", 2)
    assert "train_data.web.weight: 0.7 -> 0.5" in job.error("phases.1.train_data.web.weight=0.3")
    assert "train_data.web.shards: 4 files, 400 rows" in job.error(f"phases.1.train_data.web.path={data / 'code'}")
    assert "a mixture of papers, web -> a mixture of crawl, papers" in job.error("phases.1.train_data.web.name=crawl")
    job.config["phases"][0]["train_data"] = sources(data, web=2, papers=5, code=3)
    log = job.run("phases.1.train_data.web.name=crawl", "--accept-changes", "--stop-after", 1)
    assert "source code is new" in log and "source crawl has the shards that source web had" in log
    before, after = places(job, 2), places(job, 3)
    assert {name: place["position"] for name, place in after.items()} == {"crawl": 16, "papers": 11, "code": 3}
    assert all(after["crawl"][key] == before["web"][key] for key in ("order_salt", "window_blocks"))


def test_data_keeps_its_order_into_a_mixture_and_out_of_it(tmp_path: Path, data: Path) -> None:
    """Each step takes 10 rows of web, so their tokens show whether they are the same."""
    config = config_with(str(data / "web"), global_batch_size=10)
    plain, job = Job(tmp_path / "plain", config), Job(tmp_path / "changed", config)
    plain.run()
    job.run("--stop-after", 2)
    mixed = [f"phases.1.train_data={json.dumps(sources(data, web=1, code=1))}", "phases.1.global_batch_size=20"]
    job.run(*mixed, "--accept-changes", "--stop-after", 3)
    job.run("--accept-changes")
    tokens = [step.get("source_tokens", {"web": step["tokens"]})["web"] for step in job.steps()]
    assert tokens == [step["tokens"] for step in plain.steps()]


def test_shards_that_are_given_twice_get_a_warning(tmp_path: Path, data: Path) -> None:
    job = Job(
        tmp_path, config_with([str(data / "web"), str(data / "web/*_1.hdf5")], eval_data=[str(data / "code")] * 2)
    )
    training, evaluation = warnings(job.run(ranks=2))
    assert "train_data: " in training and "web_1.hdf5 is given more than once" in training and "weights" in training
    assert "eval_data: " in evaluation and "4 repeats" in evaluation
    (tmp_path / "again").symlink_to(data / "web")
    job = Job(tmp_path / "mixed", config_with(sources(data, web=1) + sources(tmp_path, again=1)))
    (warning,) = warnings(job.run("--dry-run"))
    assert "again and web both have" in warning


def test_sources_may_differ_in_layout_but_not_in_tokenizer(tmp_path: Path, data: Path) -> None:
    bert_data("encode", SAMPLE / "field_guide.txt", "--tokenizer", SAMPLE / "vocab.txt", "--output", tmp_path / "guide")
    job = Job(tmp_path, config_with(sources(data, web=1) + sources(tmp_path, guide=1), global_batch_size=10, steps=1))
    assert "made with another vocabulary" in job.error(f"phases.1.train_data.guide.path={SAMPLE / 'bpe'}")
    assert "train_data.2.path: nothing is at" in job.error("phases.1.train_data.guide.path=absent", "--dry-run")
    job.run()
    assert job.steps()[0]["source_sequences"] == {"guide": 5, "web": 5}


def test_the_dry_run_and_the_benchmark_need_no_data(tmp_path: Path) -> None:
    job = Job(tmp_path, config_with(sources(tmp_path / "absent", web=2, papers=1), eval_data={"web": "absent"}))
    assert "source web of phase 1: 66.67% of the sequences" in job.run("--dry-run")
    assert json.loads(job.run("--benchmark", 1).splitlines()[-1])["sequences_per_second"] > 0


def test_fine_tuning_refuses_names(tmp_path: Path) -> None:
    job = Job(tmp_path, {"task": "classification", "epochs": 1, "train_data": "a.csv"})
    assert "a mixture, which only pretraining takes" in job.error("train_data=[{name: a, path: a.csv, weight: 1}]")
    assert "named sets, which only pretraining takes" in job.error("eval_data.dev=a.csv")
