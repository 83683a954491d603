"""scripts/scaling.py and scripts/plot_run.py."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.image
import matplotlib.pyplot
import numpy as np
import pytest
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


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_other_line_ends_give_the_same_figure(tmp_path, line_end):
    metrics = write_run(tmp_path / "run", 3, 2) / "metrics.jsonl"
    script("plot_run.py", metrics, "--output", tmp_path / "plain.png")
    metrics.write_text(metrics.read_text(), newline=line_end)
    script("plot_run.py", metrics, "--output", tmp_path / "other.png")
    assert (tmp_path / "other.png").read_bytes() == (tmp_path / "plain.png").read_bytes()


def write_run(folder: Path, *phases: int, loss: float = 5, has_counters: bool = True) -> Path:
    """A step has 10 tokens. It takes an hour by the clock, and half of one by its own seconds."""
    records: list[dict[str, Any]] = []
    for phase, steps in enumerate(phases, 1):
        for step in range(steps + 1):
            done = sum(phases[: phase - 1]) + step
            place = {"phase": phase, "step": step}
            counters = {"tokens_seen": 10 * done, "elapsed_seconds": 3600 * done} if has_counters else {}
            seconds = {f"{part}_seconds": 450 for part in ("compute", "data", "communication", "save")}
            if step:
                records.append(
                    place | counters | seconds | {"loss": loss, "tokens": 10, "tokens_per_second": 100 * loss}
                )
            if step in (0, steps):
                scores = {"eval_loss": loss + 1, "eval__web_mlm_loss": loss + 2, "eval__web_mlm_accuracy": 0.5}
                records.append(place | scores)
    folder.mkdir(parents=True)
    (folder / "metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


Plot = Callable[..., Any]


@pytest.fixture
def plot(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Any:
    """Runs the script in this process, and gives the figure that it saved."""

    def run(*arguments: object) -> Any:
        import plot_run

        monkeypatch.setattr(sys, "argv", ["plot_run.py", *map(str, arguments)])
        plot_run.main()
        return matplotlib.pyplot.gcf()

    monkeypatch.syspath_prepend(ROOT / "scripts")
    monkeypatch.chdir(tmp_path)
    with matplotlib.rc_context():
        yield run
    matplotlib.pyplot.close("all")


def curves(panel: Any, run: int) -> list[tuple[list[float], list[float]]]:
    """Without the dotted lines between phases."""
    lines = [line for line in panel.lines if line.get_color() == f"C{run}" and line.get_linestyle() == "-"]
    return [(list(line.get_xdata()), list(line.get_ydata())) for line in lines if len(line.get_xdata())]


def test_runs_with_other_phases_and_like_names_are_told_apart(plot: Plot, tmp_path: Path) -> None:
    names = ["_first/out", "$\\second$/out", "third"]
    runs = [write_run(tmp_path / name, *[2] * (3 - index), loss=index) for index, name in enumerate(names)]
    figure = plot(runs[0], runs[1] / "metrics.jsonl", runs[2])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == names
    panels = np.reshape(figure.axes, (4, 3))
    assert [[len(curves(panel, run)) for panel in panels[0]] for run in range(3)] == [[1, 1, 1], [1, 1, 0], [1, 0, 0]]
    assert {panel.get_ylabel(): curves(panel, 1) for panel in panels[:, 1]} == {
        "training loss": [([1, 2], [1, 1])],
        "held-out loss": [([0, 2], [2, 2])],
        "_web\nheld-out MLM loss": [([0, 2], [3, 3])],
        "tokens/s": [([1, 2], [100, 100])],
    }
    figure = plot(*runs[:2], "--label", "_a", "--label", "$^$")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_a", "$^$"]


@pytest.mark.parametrize(("axis", "counted", "derived"), [("tokens", 10, 10), ("hours", 1, 0.5)])
def test_phases_lie_end_to_end_and_an_earlier_release_s_axis_is_derived(
    plot: Plot, tmp_path: Path, capsys: pytest.CaptureFixture[str], axis: str, counted: float, derived: float
) -> None:
    runs = write_run(tmp_path / "new", 2, 1), write_run(tmp_path / "old", 2, 1, has_counters=False)
    training, held_out, _, _ = plot(*runs, "--x", axis).axes
    for run, size in enumerate([counted, derived]):
        assert [places for places, _ in curves(training, run)] == [[size, 2 * size], [3 * size]]
        assert [places for places, _ in curves(held_out, run)] == [[0, 2 * size], [2 * size, 3 * size]]
    note, last = capsys.readouterr().out.splitlines()
    assert note.startswith(f"note: {runs[1]} ") and f"its {axis} are summed" in note and last.endswith(" run.png")


def test_a_long_run_is_drawn_as_means_and_keeps_its_spike(plot: Plot, tmp_path: Path) -> None:
    path = write_run(tmp_path / "long", 8000) / "metrics.jsonl"
    path.write_text(path.read_text().replace('"loss": 5', '"loss": 25', 1).replace('"loss": 5', '"loss": null', 1))
    training = plot(path, "--x", "tokens").axes[0]
    ((_, means),) = curves(training, 0)
    assert means == [(25 + 18 * 5) / 19, *[5] * 399]
    assert training.collections[0].get_paths()[0].vertices[:, 1].max() == 25


@pytest.mark.parametrize(
    ("arguments", "line", "message"),
    [
        (["a", "./a/metrics.jsonl"], "", "given twice"),
        (["a", "--label=x", "--label=y"], "", "2 labels for 1 runs"),
        (["a", "--set", "web"], "", "They have _web"),
        (["a"], '{"phase": 1, "step": "3", "loss": 1}', "line 5 is not a record"),
        (["a"], '{"phase": 1, "step": 3, "eval_loss": "low"}', "no number for eval_loss at phase 1 step 3"),
        (["a", "--x=tokens"], '{"phase": 1, "step": 3, "loss": 1}', "no number for tokens at phase 1 step 3"),
    ],
)
def test_bad_input_to_the_plot_is_named(tmp_path: Path, arguments: list[str], line: str, message: str) -> None:
    with (write_run(tmp_path / "a", 2) / "metrics.jsonl").open("a") as file:
        print(line, file=file)
    assert message in script("plot_run.py", *arguments, status=2, cwd=tmp_path)
