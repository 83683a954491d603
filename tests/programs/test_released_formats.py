"""Shards and checkpoints of each format version, kept as they were first written, go on as they then did."""

import json
import shutil

import pytest
from jobs import PROGRAM, ROOT, run_command


@pytest.mark.parametrize("folder", sorted((ROOT / "tests/released").iterdir()), ids=lambda path: path.name)
def test_an_earlier_run_resumes(tmp_path, folder):
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert "resuming from" in run_command([PROGRAM, "run.yaml", "output_dir=out"], cwd=copy)
    losses = [json.loads(line)["loss"] for line in (copy / "out/metrics.jsonl").read_text().splitlines()]
    assert losses == pytest.approx(json.loads((folder / "later_losses.json").read_text()), rel=1e-4)
