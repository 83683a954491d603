"""What the scripts about runs share: finding the programs, reading metrics.jsonl, and matplotlib without a display."""

import codecs
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

Record = dict[str, float]

PNG_START = b"\x89PNG"


def die(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def note(message: str) -> None:
    print(f"note: {message}", flush=True)


def find_program(name: str) -> str:
    """In this checkout's build or this installation, or else on PATH."""
    root = Path(__file__).resolve().parents[1]
    folders = (Path(os.environ.get("BERT_BUILD_DIR", root / "build")), root.parent.parent)
    return next((str(path) for folder in folders if (path := folder / "bin" / name).exists()), name)


def metrics_file(run: Path) -> Path:
    """Of a run that is given as its folder or as that file."""
    return run / "metrics.jsonl" if os.path.isdir(run) else run


def is_count(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 2**53 and value == int(value)


def is_record(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and all(is_count(value.get(key)) for key in ("phase", "step"))
        and type(value.get("loss")) in (float, int, type(None))  # null stands for a number that is not finite
    )


class MetricsReader:
    """Reads a metrics.jsonl that may grow, be cut back or be replaced from one call to the next."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.end = 0
        self.lines = 0
        self.last_line = b""
        self.inode = 0

    def read(self, on_start: Callable[[], None] = lambda: None) -> Iterator[Record]:
        """Gives the records that are new. Where the file has changed, it calls `on_start` and gives them all.

        A last line that is still being written is left out. One that lacks only its line end is given each time.
        """
        try:
            with self.path.open("rb") as file:
                if not self.seek_to_new_lines(file):
                    on_start()
                yield from self.records_in(file)
        except OSError as error:
            die(f"{self.path} cannot be read ({error.strerror}). Give a run's output_dir")

    def seek_to_new_lines(self, file: BinaryIO) -> bool:
        """Returns False, at the file's start, unless the lines that were read are still there."""
        inode = os.fstat(file.fileno()).st_ino
        if self.end:
            file.seek(self.end - len(self.last_line))
            # A step that is done again has other timings, so one line is proof enough.
            if inode == self.inode and file.read(len(self.last_line)) == self.last_line:
                return True
            file.seek(0)
        self.end, self.lines, self.inode = 0, 0, inode
        return False

    def records_in(self, file: BinaryIO) -> Iterator[Record]:
        for line in (line for piece in file for line in piece.splitlines(keepends=True)):
            text = line.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
            try:
                record = json.loads(text)
            except (ValueError, RecursionError):
                record = None
            has_end = line.endswith((b"\n", b"\r"))
            if is_record(record):
                yield record
            elif has_end and text.strip():
                if self.was_rewritten(file, line):
                    return
                die(
                    f"{self.path} line {self.lines + 1} is not a record of a step. "
                    "Give the metrics.jsonl that a run wrote"
                )
            if not has_end:
                return  # or the rest of it, if it has been written meanwhile, would pass for a line
            self.end, self.lines, self.last_line = self.end + len(line), self.lines + 1, line

    def was_rewritten(self, file: BinaryIO, line: bytes) -> bool:
        """A resume during the reading leaves a line that is half the old file's, and half the new one's."""
        return file.seekable() and os.pread(file.fileno(), len(line), self.end) != line


def read_records(run: Path) -> list[Record]:
    return list(MetricsReader(metrics_file(run)).read())


def step_seconds(record: Record) -> float:
    """What stands in for the clock in a run of an earlier release. Evaluations and start-up are not in it."""
    parts = (record.get(f"{part}_seconds") for part in ("compute", "data", "communication", "save"))
    return sum(part for part in parts if isinstance(part, float | int))


def import_pyplot() -> Any:
    try:
        import matplotlib
    except ImportError:
        die("matplotlib is missing. Run: apt install python3-matplotlib. In a virtual environment, use pip")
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
