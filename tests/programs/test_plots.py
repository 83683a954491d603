"""scripts/scaling.py and scripts/plot_run.py."""

import re
import sys

import matplotlib.image
from jobs import ROOT, fault, run_command


def script(name, *arguments, **options):
    return run_command([sys.executable, ROOT / "scripts" / name, *arguments], **options)


def test_scaling_blames_a_slow_link_and_finds_the_losses_equal(endless, tmp_path):
    slow_link = fault("allreduce", sleep_ms=100)
    log = script("scaling.py", endless.command()[1], "--ranks", 2, 1, "--steps", 3, environment=slow_link, cwd=tmp_path)
    assert re.search(r"2 ranks are 0\.\d+ times as fast as 1. Most is lost because the ranks wait for each other", log)
    assert "The losses agree" in log and matplotlib.image.imread(tmp_path / "scaling.png").std() > 0.1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.yaml", "scaling.png"]


def test_scaling_fails_if_the_ranks_compute_something_else(endless, tmp_path):
    launcher = "sh -c 'exec mpiexec -np {} \"$@\" model.initializer_range={}' sh"
    log = script("scaling.py", endless.command()[1], "--launcher", launcher, "--steps", 2, status=1, cwd=tmp_path)
    assert "THE LOSSES DIFFER" in log


def test_a_run_is_plotted_while_a_line_is_half_written(unbroken, tmp_path):
    text = (unbroken.output / "metrics.jsonl").read_text()
    (tmp_path / "metrics.jsonl").write_text(text + '{"phase": 2, "st')
    script("plot_run.py", tmp_path, cwd=tmp_path)
    assert matplotlib.image.imread(tmp_path / "run.png").shape[:2] == (6 * 120, 11 * 120)
    (tmp_path / "metrics.jsonl").write_text("loss\n" + text)
    assert "line 1" in script("plot_run.py", tmp_path, status=2)
    assert "output_dir" in script("plot_run.py", tmp_path / "absent", status=2)
