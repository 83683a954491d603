#!/usr/bin/env python3
"""Tags the sentences of a text with a public tagger, here and in transformers, and compares the tags and the time.

With --train it also fine-tunes both for an epoch on transformers' tags, and compares that time. PyTorch runs eager in
fp32, which is not its fastest setup: against_pytorch.py is the benchmark of speed.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

import torch  # noqa: E402
from jobs import Job  # noqa: E402
from peer import first_pieces  # noqa: E402
from tiny_models import write_conll  # noqa: E402
from transformers import AutoModelForTokenClassification, AutoTokenizer  # noqa: E402

BATCH = 32


def batches_of(tokenizer, sentences):
    """Each with the places of its words' first pieces. Sentences of like length share a batch, to spare padding."""
    for first in range(0, len(sentences), BATCH):
        inputs = tokenizer(
            sentences[first : first + BATCH], is_split_into_words=True, padding=True, return_tensors="pt"
        )
        yield inputs, [first_pieces(inputs, row) for row in range(len(inputs["input_ids"]))]


@torch.inference_mode()
def tag_with_peer(model, tokenizer, sentences):
    tags = []
    for inputs, places in batches_of(tokenizer, sentences):
        best = model(**inputs).logits.argmax(2)
        tags += [[model.config.id2label[tag] for tag in best[row, at].tolist()] for row, at in enumerate(places)]
    return tags


def train_peer(model, tokenizer, sentences, tags):
    optimizer, rows = torch.optim.AdamW(model.train().parameters(), 3e-5, fused=True), iter(tags)
    for inputs, places in batches_of(tokenizer, sentences):
        labels = torch.full_like(inputs["input_ids"], -100)
        for row, at in enumerate(places):
            labels[row, at] = torch.tensor([model.config.label2id[tag] for tag in next(rows)])
        model(**inputs, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder such as that of dslim/bert-base-NER")
    parser.add_argument("text", type=Path, help="a sentence on each line, with spaces between its words")
    parser.add_argument("--sentences", type=int, default=640)
    parser.add_argument("--train", action="store_true")
    arguments = parser.parse_args()
    lines = [words for line in arguments.text.read_text().splitlines() if 0 < len(words := line.split()) <= 100]
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    sentences = sorted(lines[: arguments.sentences], key=lambda words: len(tokenizer.tokenize(" ".join(words))))
    model = AutoModelForTokenClassification.from_pretrained(arguments.model)
    theirs, peer_seconds = timed(tag_with_peer, model, tokenizer, sentences)
    with tempfile.TemporaryDirectory() as name:
        data = str(write_conll(Path(name) / "tags.conll", sentences, theirs))
        config = {"task": "token_classification", "init_from": str(arguments.model.resolve()), "device": "cpu"}
        config |= {"sequence_length": 512, "global_batch_size": BATCH, "optimizer": {"name": "adamw"}}
        job = Job(Path(name) / "tagging", config | {"eval_data": data, "epochs": 0})
        _, seconds = timed(job.run)
        pairs = [
            pair
            for rows in zip(job.written("predictions.json"), theirs, strict=True)
            for pair in zip(*rows, strict=True)
        ]
        report = {"words": len(pairs), "in_entities": sum(tag != "O" for _, tag in pairs)}
        report |= {"different": sum(ours != tag for ours, tag in pairs)}
        report |= {"our_seconds_from_start_to_exit": seconds, "peer_seconds_of_tagging": peer_seconds}
        if arguments.train:
            job = Job(Path(name) / "training", config | {"train_data": data, "epochs": 1})
            job.run()
            report["our_seconds_of_training"] = sum(
                step["sequences"] / step["sequences_per_second"] for step in job.steps()
            )
            _, report["peer_seconds_of_training"] = timed(train_peer, model, tokenizer, sentences, theirs)
    print(json.dumps(report, indent=2))
    sys.exit(report["different"] > 0)


if __name__ == "__main__":
    main()
