"""What the plotting scripts share: reading metrics.jsonl, and matplotlib without a display."""

import json
import sys
from pathlib import Path
from typing import Any, NoReturn

Record = dict[str, float]

PNG_START = b"\x89PNG"


def die(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def read_records(path: Path) -> list[Record]:
    """From a run's folder or its metrics.jsonl. A last line that is still being written is left out."""
    path = path / "metrics.jsonl" if path.is_dir() else path
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        die(f"{path} cannot be read ({error.strerror}). Give a run's output_dir")
    records = []
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if isinstance(record, dict) and {"phase", "step"} <= record.keys():
            records.append(record)
        elif line.strip() and number < len(lines):
            die(f"{path} line {number} is not a record of a step. Give the metrics.jsonl that a run wrote")
    return records


def import_pyplot() -> Any:
    try:
        import matplotlib
    except ImportError:
        die("matplotlib is missing. Run: python3 -m pip install matplotlib")
    matplotlib.use("agg")
    import matplotlib.pyplot

    return matplotlib.pyplot


def require_room_for_figure(path: Path) -> None:
    """A figure replaces an earlier one, and no other file."""
    if not path.is_file():
        return
    try:
        with path.open("rb") as file:
            start = file.read(len(PNG_START))
    except OSError as error:
        die(f"{path} exists, and cannot be read ({error.strerror}). Choose another file with --output")
    if start not in (b"", PNG_START):
        die(f"{path} exists, and is not a PNG. Choose another file with --output")


def save_figure(figure: Any, path: Path) -> None:
    try:
        figure.savefig(path, dpi=120, format="png")
    except OSError as error:
        die(f"{path} cannot be written ({error.strerror}). Choose another with --output")
    print(f"Wrote {path}")
