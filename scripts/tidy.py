#!/usr/bin/env python3
"""Runs clang-tidy on the C++ and CUDA files that standard input lists. scripts/lint.sh calls it from the checkout.

Most of clang-tidy's time goes to the libraries' headers. So files that the build compiles as one unit are also read as
one. They are joined end to end, and not included, because some checks look only at the main file. A file that has
passed is not read again until it, a header of ours that it includes, or its flags change.
"""

import argparse
import bisect
import functools
import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd().resolve()
SUFFIXES = {".cpp", ".cu", ".h", ".cuh"}
FIRST_VERSION_FOR_CUDA = 22  # the one that is known to read CUDA 13's headers


@dataclass(frozen=True)
class Unit:
    """One compiler call of the build."""

    name: str
    directory: Path
    flags: tuple[str, ...]


@functools.cache
def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


@functools.cache
def quoted_includes(file: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include "(.+)"', file.read_text(), re.MULTILINE)


def cuda_flags(nvcc: str, words: list[str]) -> list[str]:
    """Clang reads the kernels' bodies in its pass for the host too, so that one pass is enough."""
    toolkit = Path(shutil.which(nvcc) or nvcc).resolve().parent.parent
    joined = re.sub(r"-isystem[= ]", "-isystem", shlex.join(words))
    kept = [word for word in shlex.split(joined) if word.startswith(("-I", "-D", "-isystem", "-std="))]
    clang = ["-xcuda", "--cuda-host-only", f"--cuda-path={toolkit}", "-Wno-unknown-cuda-version"]
    return [*clang, *kept, "-Werror=switch"]  # nvcc does not check a switch in device code


def cpp_flags(words: list[str]) -> list[str]:
    for option in ("-o", "-c"):
        del words[words.index(option) : words.index(option) + 2]
    gcc_headers = output_of("g++", "-print-file-name=include")  # for omp.h
    return [*words, "-Wno-unknown-warning-option", "-Wno-deprecated-declarations", f"-idirafter{gcc_headers}"]


def find_units(build: Path, reads_cuda: bool) -> dict[Path, Unit]:
    """The first unit that compiles each source file."""
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, directory = Path(entry["file"]), Path(entry["directory"])
        if file.suffix == ".cu" and not reads_cuda:
            continue
        compiler, *words = shlex.split(entry["command"])
        while "--options-file" in words:
            at = words.index("--options-file")
            words[at : at + 2] = shlex.split((directory / words[at + 1]).read_text())
        flags = cuda_flags(compiler, words) if file.suffix == ".cu" else cpp_flags(words)
        sources = [file.parent / name for name in quoted_includes(file)] if file.parent.name == "Unity" else [file]
        for source in sources:
            units.setdefault(source.resolve(), Unit(entry["file"], directory, tuple(flags)))
    return units


@functools.cache
def files_read(source: Path, unit: Unit) -> frozenset[Path]:
    """The source file, and every header of ours that it includes, directly or not."""
    folders = [unit.directory / flag[2:] for flag in unit.flags if flag.startswith("-I")]
    found, waiting = {source}, [source]
    while waiting:
        file = waiting.pop()
        for name in quoted_includes(file):
            places = (folder / name for folder in [file.parent, *folders])
            header = next((place.resolve() for place in places if place.is_file()), None)
            if header and header.is_relative_to(ROOT) and header not in found:
                found.add(header)
                waiting.append(header)
    return frozenset(found)


def choose_sources(files: list[Path], units: dict[Path, Unit]) -> set[Path]:
    """A header is read through a source file that is read anyway, or else its own, or else any that includes it."""
    chosen = {file for file in files if file in units}
    for file in sorted(set(files) - chosen):
        candidates = sorted(units, key=lambda source: (source not in chosen, source.stem != file.stem, source))
        if reader := next((source for source in candidates if file in files_read(source, units[source])), None):
            chosen.add(reader)
        else:
            print(f"lint: clang-tidy cannot read {file.relative_to(ROOT)} with this build", file=sys.stderr)
    return chosen


def fingerprint(source: Path, unit: Unit, version: str) -> str:
    files = [ROOT / ".clang-tidy", *sorted(files_read(source, unit))]
    texts = [version, shlex.join(unit.flags).replace(str(ROOT), ""), *(file.read_text() for file in files)]
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]


def run_tidy(program: str, unit: Unit, sources: list[Path]) -> bool:
    """Prints the findings, each under its own file and line. Returns whether there were none."""
    texts = [source.read_text() + "\n" for source in sources]
    lines_before = [sum(text.count("\n") for text in texts[:index]) for index in range(len(texts))]

    def own_place(match: re.Match[str]) -> str:
        index = bisect.bisect_left(lines_before, int(match[1])) - 1
        return f"{sources[index]}:{int(match[1]) - lines_before[index]}"

    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.write("".join(texts))
        joined.flush()
        main_file = joined.name if len(sources) > 1 else str(sources[0])
        folders = sorted({f"-iquote{source.parent}" for source in sources}) if len(sources) > 1 else []
        command = [program, "--quiet", f"--config-file={ROOT}/.clang-tidy", main_file, "--", *unit.flags, *folders]
        result = subprocess.run(
            command, cwd=unit.directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
    findings = re.sub(rf"{re.escape(joined.name)}:(\d+)", own_place, result.stdout)
    print(re.sub(r"^\d+ warnings? generated.*\n", "", findings, flags=re.MULTILINE), end="", flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder with compile_commands.json")
    parser.add_argument("--passed", type=Path, required=True, help="a folder in which to remember what has passed")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    version = re.findall(r"version ([\d.]+)", output_of(arguments.program, "--version"))[0]
    units = find_units(arguments.build, reads_cuda=int(version.split(".")[0]) >= FIRST_VERSION_FOR_CUDA)
    files = [ROOT / name for name in sys.stdin.read().splitlines() if Path(name).suffix in SUFFIXES]
    arguments.passed.mkdir(parents=True, exist_ok=True)
    stamps: dict[Unit, dict[Path, Path]] = defaultdict(dict)
    for source in sorted(choose_sources(files, units)):
        stamp = arguments.passed / fingerprint(source, units[source], version)
        if not stamp.exists():
            stamps[units[source]][source] = stamp

    def check(unit: Unit) -> bool:
        if not run_tidy(arguments.program, unit, list(stamps[unit])):
            return False
        for stamp in stamps[unit].values():
            stamp.touch()
        return True

    with ThreadPoolExecutor(arguments.jobs) as pool:
        largest_first = sorted(stamps, key=lambda unit: -len(stamps[unit]))
        results = list(pool.map(check, largest_first))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
