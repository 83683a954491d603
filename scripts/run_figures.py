"""The two figures of plot_run.py: one run by step, and runs over each other."""

import math
from typing import Any

from run_curves import Curves
from run_records import import_pyplot

MARKERS = "os^Dv"
DASHES = ["-", "--", "-.", ":"]
COLOURS = 10  # in matplotlib's cycle
MOST_POINTS = 400  # in a phase's line, where runs are compared
# The last two are fine-tuning's.
SCORES = {"eval_loss": "held-out loss", "eval_accuracy": "held-out accuracy", "eval_f1": "held-out F1"}
TOKEN_UNITS = {1e9: "tokens (billions)", 1e6: "tokens (millions)", 1e3: "tokens (thousands)"}


def new_figure(rows: int, columns: int, size: tuple[float, float]) -> tuple[Any, Any]:
    pyplot = import_pyplot()
    pyplot.rcParams["text.parse_math"] = False  # labels are users' text
    figure, axes = pyplot.subplots(rows, columns, figsize=size, sharex="col", squeeze=False, layout="constrained")
    return figure, axes


def printable(label: str) -> str:
    """A path may have bytes that are not UTF-8."""
    return label.encode(errors="replace").decode()


def add_legend(owner: Any, lines: list[Any], labels: list[str], **options: Any) -> None:
    """The texts are set afterwards, since matplotlib may leave out a label that starts with an underscore."""
    legend = owner.legend(lines, ["label"] * len(lines), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(printable(label))


def draw(plot: Any, run: Curves, phase: int, key: str, style: str, **options: Any) -> list[Any]:
    """Returns the line, or none if the phase lacks the key."""
    places, values = run.curve(phase, key)
    return list(plot.plot(places, values, style, linewidth=0.8, **options)) if places else []


def draw_sets(plot: Any, run: Curves, phase: int, names: list[str]) -> None:
    """They have a panel of their own, since a slow rise would not show beside training's fall."""
    lines = {}
    for index, name in enumerate(names):
        style = f"C{index % COLOURS}{MARKERS[index // COLOURS % len(MARKERS)]}-"
        for line in draw(plot, run, phase, f"eval_{name}_mlm_loss", style, markersize=3):
            lines[name] = line
    plot.set(ylabel="held-out MLM loss")
    if lines:
        size = "x-small" if len(lines) > 6 else None
        add_legend(plot, list(lines.values()), list(lines), ncols=1 + len(lines) // 7, fontsize=size)


def draw_alone(run: Curves, sets: list[str], title: str | None) -> Any:
    rows = 3 if sets else 2
    figure, axes = new_figure(rows, len(run.phases), (1 + 5 * len(run.phases), 3 * rows))
    if title:
        figure.suptitle(printable(title))
    for phase, column in zip(run.phases, axes.T, strict=True):
        above, below = column[0], column[-1]
        draw(above, run, phase, "loss", "-", label="training")
        draw(above, run, phase, "eval_loss", "o", label="held out")
        above.set(title=f"phase {phase}", ylabel="loss")
        above.legend()
        if sets:
            draw_sets(column[1], run, phase, sets)
        draw(below, run, phase, "sequences_per_second", "-")
        below.set(xlabel="step", ylabel="sequences/s", ylim=0)
    return figure


def style_of(index: int) -> dict[str, Any]:
    return {"color": f"C{index % COLOURS}", "linestyle": DASHES[index // COLOURS % len(DASHES)], "linewidth": 1.1}


def draw_steps(plot: Any, places: list[float], values: list[float], style: dict[str, Any]) -> None:
    """Many steps are drawn as the means of groups, over a band from each group's least to its most: a spike shows."""
    if len(places) <= MOST_POINTS:
        plot.plot(places, values, marker="." if len(places) == 1 else None, **style)
        return
    size = math.ceil(len(places) / MOST_POINTS)
    parts = [slice(start, start + size) for start in range(0, len(places), size)]
    middles = [sum(places[part]) / len(places[part]) for part in parts]
    groups = [list(filter(math.isfinite, values[part])) or [math.nan] for part in parts]
    least, most = list(map(min, groups)), list(map(max, groups))
    plot.fill_between(middles, least, most, color=style["color"], alpha=0.2, linewidth=0.5)
    plot.plot(middles, [sum(group) / len(group) for group in groups], **style)


def unit_of(runs: list[Curves], axis: str) -> tuple[float, str]:
    if axis != "tokens":
        return 3600 if axis == "hours" else 1, axis
    most = max(run.curve(run.phases[-1], "loss")[0][-1] for run in runs)
    return next((unit for unit in TOKEN_UNITS.items() if most >= unit[0]), (1, axis))


def draw_panel(plot: Any, runs: list[Curves], phases: list[int], key: str, unit: float) -> None:
    for index, run in enumerate(runs):
        style = style_of(index)
        for phase in (phase for phase in phases if phase in run.phases):
            places, values = run.curve(phase, key)
            places = [place / unit for place in places]
            if key.startswith("eval_"):
                plot.plot(places, values, marker="o" if len(places) < 100 else None, markersize=3, **style)
            else:
                draw_steps(plot, places, values, style)
        for phase in run.phases[:-1] if len(phases) > 1 else []:
            plot.axvline(run.curve(phase, "loss")[0][-1] / unit, color=style["color"], linestyle=":", linewidth=0.8)
    plot.grid(alpha=0.25)


def draw_together(runs: list[Curves], labels: list[str], sets: list[str], axis: str) -> Any:
    """A row for each quantity, and a colour for each run. Throughput is in tokens, which any two phases share."""
    rows = {"loss": "training loss"} | {key: name for key, name in SCORES.items() if any(key in r.keys for r in runs)}
    rows |= {f"eval_{name}_mlm_loss": f"{name}\nheld-out MLM loss" for name in sets} | {"tokens_per_second": "tokens/s"}
    phases = sorted({phase for run in runs for phase in run.phases})
    columns = [[phase] for phase in phases] if axis == "step" else [phases]
    longest = 0.8 + 0.11 * max(map(len, labels))  # in inches, with its line
    width = max(1 + 5 * len(columns), 11, longest)
    abreast = min(len(runs), int(width / longest))
    figure, axes = new_figure(len(rows), len(columns), (width, 2.6 * len(rows) + 0.25 * len(runs) / abreast + 0.3))
    unit, name = unit_of(runs, axis)
    for shown, column in zip(columns, axes.T, strict=True):
        for (key, quantity), plot in zip(rows.items(), column, strict=True):
            draw_panel(plot, runs, shown, key, unit)
            plot.set(ylabel=quantity)
        column[-1].set(xlabel=name, ylim=0)
        column[-1].locator_params("x", nbins=6 if axis == "step" else 10, integer=axis == "step")
        if axis == "step":
            column[0].set(title=f"phase {shown[0]}")
    figure.align_ylabels()
    lines = [import_pyplot().Line2D([], [], **style_of(index) | {"linewidth": 2}) for index in range(len(runs))]
    add_legend(figure, lines, labels, loc="outside upper center", ncols=abreast)
    return figure
