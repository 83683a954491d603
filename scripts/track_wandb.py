"""Keeps a run in Weights & Biases. The server is asked what it has, and offline W&B's own files are read."""

import json
import os
import shlex
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wandb
from run_folder import Description, Point, Status
from run_records import die
from wandb.proto.wandb_internal_pb2 import Record

FAULTS = (wandb.Error,)
AXIS = "global_step"
FILE_START = b":W&B\xe1\xbe\x00"  # its name, a magic number and the version
BLOCK_BYTES = 32768
CHUNK_HEADER = struct.Struct("<IHB")
ENDS_A_RECORD = (1, 4)  # the kinds of chunk that are a whole record, and the last part of one


def records_of(path: Path) -> Iterator[Any]:
    """Reads a .wandb file, for which the client has no call, as far as it is whole. It has LevelDB's log format."""
    with path.open("rb") as file:
        if not FILE_START.startswith(file.read(len(FILE_START))):
            die(f"{path} is in a format that this script does not know. Move its folder away, to write the run anew")
        data = b""
        while True:
            room = -file.tell() % BLOCK_BYTES
            if room < CHUNK_HEADER.size:
                file.read(room)
            header = file.read(CHUNK_HEADER.size)
            if len(header) < CHUNK_HEADER.size:
                return
            checksum, size, kind = CHUNK_HEADER.unpack(header)
            chunk = file.read(size)
            if zlib.crc32(bytes([kind]) + chunk) != checksum:
                return
            data += chunk
            if kind in ENDS_A_RECORD:
                yield Record.FromString(data)
                data = b""


def by_key(items: Any) -> dict[str, str]:
    return {item.key or ".".join(item.nested_key): item.value_json for item in items}


class OfflineParts:
    """What earlier calls wrote. Each that had something new made a folder, and `wandb sync` joins them by their id."""

    def __init__(self, root: Path, project: str, run_id: str) -> None:
        self.folders: list[Path] = []
        self.histories: dict[str, list[tuple[int, float]]] = defaultdict(list)
        self.rows = 0
        self.name: str | None = None
        self.ending: dict[str, Any] = {}  # the summary of the newest, if that was closed
        for path in sorted(root.glob(f"*wandb/*run-*/run-{run_id}.wandb"), key=lambda path: path.stat().st_mtime):
            if not path.parent.is_symlink():
                self.read(path, project)

    def read(self, path: Path, project: str) -> None:
        summary: dict[str, Any] = {}
        for record in records_of(path):
            kind = record.WhichOneof("record_type")
            if kind == "run" and path.parent not in self.folders:
                if record.run.project != project:
                    return
                self.folders.append(path.parent)
                self.name, self.ending = record.run.display_name, {}
            elif kind == "history":
                row = by_key(record.history.item)
                self.rows += 1
                for key, text in row.items():
                    if key == "train/loss" or key.startswith("eval/"):
                        self.histories[key].append((int(row[AXIS]), float(json.loads(text))))
            elif kind == "summary":
                summary |= {key: json.loads(text) for key, text in by_key(record.summary.update).items()}
            elif kind == "exit":
                self.ending = summary


class WandbRun:
    def __init__(self, project: str, name: str | None, description: Description, cache: Path) -> None:
        self.project, self.description = project, description
        # Not W&B's default, the current folder: a call from another would not find what this one wrote.
        self.root = Path(os.environ.get("WANDB_DIR") or cache).expanduser().absolute()
        self.root.mkdir(parents=True, exist_ok=True)
        if not os.access(self.root, os.W_OK):  # the client would go on in a temporary folder
            die(f"{self.root} cannot be written. Set WANDB_DIR to a folder of your own")
        self.run: Any = None
        self.summary: dict[str, str] = {}
        self.parts = None
        if wandb.setup().settings.mode in ("offline", "dryrun"):
            self.parts = OfflineParts(self.root, project, description.id)
            self.name = name or self.parts.name or description.name
            self.rows = self.parts.rows
        else:
            self.name = name or ""
            run = self.begin()
            self.rows = run.step
            if not name and not run.resumed:  # a name that was given in W&B's pages stays
                run.name = description.name

    @property
    def place(self) -> str:
        if not self.parts:
            return f"the W&B run {self.description.id}, in the project {self.project}"
        return f"an offline W&B run. To upload it: wandb sync {shlex.join(map(str, self.parts.folders))}"

    def begin(self) -> Any:
        """Offline, this makes a folder, so it waits until there is something new."""
        # This process and its host are not the ones that train, so none of their own details are sent.
        settings = wandb.Settings(
            console="off",
            silent=True,
            disable_git=True,
            save_code=False,
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
        )
        self.run = wandb.init(
            project=self.project,
            id=self.description.id,
            name=self.name or None,
            resume="allow",
            dir=self.root,
            settings=settings,
        )
        if self.parts:
            self.parts.folders.append(Path(self.run.dir).parent)
        # W&B's own step counts the rows. It may not repeat, and an evaluation comes after its step's row is closed.
        self.run.define_metric(AXIS)
        self.run.define_metric("*", step_metric=AXIS)
        self.describe(self.description)
        return self.run

    def history(self, key: str) -> Iterator[tuple[int, float]]:
        if self.parts:
            yield from self.parts.histories[key]
        elif self.run.resumed:
            for row in wandb.Api().run(self.run.path).scan_history(keys=[AXIS, key], use_cache=False):
                if row.get(key) is not None:
                    yield int(row[AXIS]), float(row[key])

    def describe(self, description: Description) -> None:
        self.description = description
        if self.run:
            facts = {f"bert_pretrain.{key}": text for key, text in description.facts.items()}
            # W&B takes a dot in a key for a path into an object.
            config = {key.replace(".", "/"): value for key, value in (description.settings | facts).items()}
            self.run.config.update(config, allow_val_change=True)

    def add(self, point: Point) -> None:
        if not self.run:
            self.begin()
        time = {} if point.time is None else {"_timestamp": point.time}
        self.run.log({AXIS: point.step} | point.counters | point.values | time, step=self.rows, commit=True)
        self.rows += 1

    def report(self, status: Status) -> None:
        self.summary = {"state": status.state, "cause": status.cause, "reason": status.reason}
        if not self.run:
            if self.parts and self.parts.name == self.name and self.summary.items() <= self.parts.ending.items():
                return
            self.begin()
        self.run.summary.update(self.summary)

    def close(self) -> None:
        """W&B has no state for a run that goes on while nothing reports on it. Preempted is the nearest."""
        if self.run:
            state = self.summary.get("state", "running")
            if state in ("running", "paused"):
                self.run.mark_preempting()
            self.run.finish(exit_code=0 if state == "finished" else 1)
