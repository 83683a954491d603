"""Evaluation sets that have names, and so their own losses."""

import json
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
import shards
from jobs import ROOT, Job, run_command, small_config

ROWS = {"web": 30, "papers": 9}
MOST = 25
SCORES = ("loss", "mlm_loss", "mlm_accuracy", "nsp_loss", "nsp_accuracy")


def evaluating(folder: Path, eval_data: object, most: int = MOST) -> Job:
    config = small_config() | {"reproducible": True, "eval": {"max_sequences": most, "every_steps": 2}}
    config["phases"] = [config["phases"][0] | {"eval_data": eval_data}]
    return Job(folder, config)


@pytest.fixture(scope="module")
def sets(tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    """The rows of papers are shorter than those of web and of training."""
    folder = tmp_path_factory.mktemp("sets")
    return {
        name: str(shards.write_shard(folder / f"{name}.hdf5", shards.random_rows(ROWS[name], width, seed=width)))
        for name, width in [("web", 32), ("papers", 12)]
    }


@pytest.fixture(scope="module")
def named(tmp_path_factory: pytest.TempPathFactory, sets: dict[str, str]) -> Job:
    job = evaluating(tmp_path_factory.mktemp("named"), sets)
    job.run()
    return job


def test_each_set_scores_as_it_would_alone(tmp_path: Path, sets: dict[str, str], named: Job) -> None:
    for name, path in sets.items():
        alone = evaluating(tmp_path / name, path)
        alone.run()
        assert len(alone.evaluations()) == 2
        for ours, theirs in zip(named.evaluations(), alone.evaluations(), strict=True):
            assert set(theirs) == {"phase", "step", *(f"eval_{score}" for score in SCORES)}
            assert [ours[f"eval_{name}_{score}"] for score in SCORES] == [theirs[f"eval_{score}"] for score in SCORES]


def test_the_pooled_values_weigh_each_set_by_its_counts(tmp_path: Path, sets: dict[str, str], named: Job) -> None:
    last = named.evaluations()[-1]
    by_sequences = np.average([last["eval_web_nsp_loss"], last["eval_papers_nsp_loss"]], weights=[MOST, ROWS["papers"]])
    assert last["eval_nsp_loss"] == pytest.approx(by_sequences, rel=1e-12)
    assert (
        json.loads((named.checkpoint(1, 4) / "trainer_state.json").read_text())["eval_mlm_loss"]
        == last["eval_mlm_loss"]
    )
    apart, together = evaluating(tmp_path / "a", sets, 100), evaluating(tmp_path / "b", list(sets.values()), 100)
    apart.run()
    together.run()
    expected = together.evaluations()[-1]
    assert {key: apart.evaluations()[-1][key] for key in expected} == pytest.approx(expected, rel=1e-5)


def test_other_ranks_and_a_pause_keep_the_values(tmp_path: Path, sets: dict[str, str], named: Job) -> None:
    job = evaluating(tmp_path, sets)
    job.run("--stop-after", 3, ranks=3)
    log = job.run(ranks=2)
    assert job.evaluations() == named.evaluations()
    for name in sets:
        (line,) = (line for line in log.splitlines() if f"evaluation of {name} at phase 1 step 4" in line)
        assert f"eval_{name}_mlm_loss: {job.evaluations()[-1][f'eval_{name}_mlm_loss']:.3f}" in line


def test_tensorboard_and_the_plot_have_each_set(tmp_path: Path, named: Job) -> None:
    (events,) = (named.output / "tensorboard/phase-1").iterdir()
    assert [events.read_bytes().count(f"eval/{name}mlm_loss".encode()) for name in ("", "web_", "papers_")] == [2, 2, 2]
    run_command([sys.executable, ROOT / "scripts/plot_run.py", named.output], cwd=tmp_path)
    panels = np.split(matplotlib.image.imread(tmp_path / "run.png")[..., :3], 3)
    for colour in ([31, 119, 180], [255, 127, 14]):
        assert (np.abs(255 * panels[1] - colour).max(axis=2) < 40).sum() > 200
