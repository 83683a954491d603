#!/usr/bin/env python3
"""bert_data against Hugging Face's tokenizers and, if it is installed, nanotoken: on one text, in one run."""

import argparse
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from jobs import BUILD  # noqa: E402
from texts import PROGRAM, bert_data, tokenize  # noqa: E402
from tokenizers import BertWordPieceTokenizer, Tokenizer  # noqa: E402


def run(*arguments: object) -> tuple[float, float]:
    """Returns bert_data's seconds from start to exit, and its peak memory in MiB."""
    start = time.perf_counter()
    process = subprocess.Popen([PROGRAM, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def compare_speed(text: Path, vocab: Path, folder: Path) -> None:
    clean = folder / "clean.txt"
    clean.write_text(text.read_text(errors="ignore"))
    documents = clean.read_text().split("\n\n")
    megabytes = clean.stat().st_size / 1e6
    peer = Tokenizer.from_str(BertWordPieceTokenizer(str(vocab)).to_str())
    peer.save(str(folder / "tokenizer.json"))
    batches = [documents[at : at + 10_000] for at in range(0, len(documents), 10_000)]
    base, tokens = timed(
        lambda: sum(len(item) for batch in batches for item in peer.encode_batch_fast(batch, add_special_tokens=False))
    )
    print(f"{megabytes:.1f} MB, {tokens} tokens, {len(os.sched_getaffinity(0))} cores")

    def show(name: str, seconds: float) -> None:
        print(f"{name:<58}{megabytes / seconds:7.1f} MB/s {base / seconds:6.1f} times")

    show("tokenizers, from strings to ids in memory", base)
    encode = ["encode", clean, "--tokenizer", vocab, "--output", folder / "shards", "--overwrite"]
    assert f"and {tokens} tokens" in bert_data(*encode)
    rivals = {
        "bert_data encode, the whole program, layout detected": lambda: run(*encode)[0],
        "bert_data encode, the whole program, --layout sentences": lambda: run(*encode, "--layout", "sentences")[0],
    }

    def encoder_alone() -> float:
        command = [BUILD / "tests" / "encoder_bench", clean, vocab, "--benchmark_format=json"]
        return json.loads(subprocess.check_output(command))["benchmarks"][0]["real_time"] / 1000

    rivals["our encoder, in memory, on one core"] = encoder_alone
    if importlib.util.find_spec("nanotoken"):
        import nanotoken

        def fresh() -> Any:  # as ours, it starts with no word cached
            return nanotoken.Tokenizer(str(folder / "tokenizer.json"))

        def from_file() -> float:
            tokenizer = fresh()
            return timed(lambda: tokenizer.encode_files(nanotoken.TextFileSource(str(clean), separator="\n\n")))[0]

        def on_one_core() -> float:
            tokenizer, texts = fresh(), ["\n\n".join(batch) for batch in batches]
            return timed(lambda: tokenizer.encode_batch(texts, parallel=False))[0]

        rivals |= {
            "nanotoken, from the file to ids in memory": from_file,
            "nanotoken, in memory, on one core": on_one_core,
        }
    rounds = [{name: work() for name, work in rivals.items()} for _ in range(5)]
    for name in rivals:
        show(name, statistics.median(seconds[name] for seconds in rounds))


def compare_scale(text: Path, vocab: Path, folder: Path) -> None:
    """On copies of the text, end to end."""
    for megabytes in (100, 300, 1000):
        large = folder / "large.txt"
        with large.open("wb") as file:
            while file.tell() < megabytes * 10**6:
                with text.open("rb") as source:
                    shutil.copyfileobj(source, file)
            file.truncate(megabytes * 10**6)
            os.fsync(file.fileno())
        for command, *options in (["encode", "--tokenizer", vocab], ["vocab", "--size", 30522]):
            seconds, memory = run(command, large, *options, "--output", folder / command)
            shutil.rmtree(folder / command)
            print(f"{command:<7}{megabytes:5} MB {seconds:6.2f} s {megabytes / seconds:6.1f} MB/s {memory:5.0f} MiB")


def compare_vocabularies(text: Path, sizes: list[int], folder: Path) -> None:
    """Every tenth document is held out."""
    documents = text.read_text(errors="ignore").split("\n\n")
    held_out = "\n".join(documents[9::10]).split("\n")
    del documents[9::10]
    (folder / "train.txt").write_text("\n\n".join(documents))
    for size in sizes:
        seconds, _ = run("vocab", folder / "train.txt", "--output", folder / str(size), "--size", size)
        ours = sum(map(len, tokenize(folder, held_out, "--tokenizer", folder / str(size))))
        peer = BertWordPieceTokenizer()
        start = time.perf_counter()
        peer.train([str(folder / "train.txt")], vocab_size=size, min_frequency=0, show_progress=False)
        peer_seconds = time.perf_counter() - start
        theirs = sum(map(len, peer.encode_batch(held_out, add_special_tokens=False)))
        print(f"size {size}: {ours} tokens against {theirs} ({ours / theirs - 1:+.2%}),", end=" ")
        print(f"trained in {seconds:.1f} s against {peer_seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "scale", "vocabulary"])
    parser.add_argument("text", type=Path, help="plain text with blank lines between documents")
    parser.add_argument("--vocab", type=Path, help="an uncased vocab.txt, for speed and scale")
    parser.add_argument("--sizes", type=int, nargs="+", default=[30522], help="for vocabulary")
    arguments = parser.parse_args()
    if arguments.what != "vocabulary" and not arguments.vocab:
        parser.error(f"{arguments.what} needs --vocab")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "vocabulary":
            compare_vocabularies(arguments.text, arguments.sizes, Path(folder))
        else:
            (compare_speed if arguments.what == "speed" else compare_scale)(
                arguments.text, arguments.vocab, Path(folder)
            )


if __name__ == "__main__":
    main()
