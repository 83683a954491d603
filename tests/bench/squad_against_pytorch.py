#!/usr/bin/env python3
"""Scores one model on SQuAD 1.1 with bert_finetune and with transformers, after fine-tuning it in each if asked.

The peer has its own windows, decoding and scorer. It takes one unpadded row at a time.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from transformers.data.metrics.squad_metrics import compute_f1

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from jobs import Job  # noqa: E402

BATCH = 8
WARMUP_RATIO = 0.1


def questions_of(paragraphs):
    return [question | {"context": paragraph["context"]} for paragraph in paragraphs for question in paragraph["qas"]]


def windows(tokenizer, question):
    """The inputs, and for each position its characters in the context, or None."""
    texts = question["question"], question["context"]
    options = {"truncation": "only_second", "max_length": 384, "stride": 128, "return_overflowing_tokens": True}
    for row in tokenizer(*texts, **options).encodings:
        inputs = {"input_ids": torch.tensor([row.ids]), "token_type_ids": torch.tensor([row.type_ids])}
        yield inputs, [span if part == 1 else None for span, part in zip(row.offsets, row.sequence_ids, strict=True)]


def train_peer(model, tokenizer, questions, rate):
    rows = []
    for question in questions:
        answer = question["answers"][0]
        first, last = answer["answer_start"], answer["answer_start"] + len(answer["text"]) - 1
        for inputs, spans in windows(tokenizer, question):
            places = [[i for i, span in enumerate(spans) if span and span[0] <= at < span[1]] for at in (first, last)]
            start, end = torch.tensor(places if all(places) else [[0], [0]])[:, :1]
            rows.append(inputs | {"start_positions": start, "end_positions": end})
    random.Random(0).shuffle(rows)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == d], "weight_decay": 0.01 * (d - 1)} for d in (1, 2)
    ]
    optimizer = torch.optim.AdamW(groups, rate, eps=1e-6)
    steps = -(-len(rows) // BATCH)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, round(WARMUP_RATIO * steps), steps)
    for step in range(steps):
        for row in rows[step * BATCH : (step + 1) * BATCH]:
            (model.train()(**row).loss / BATCH).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


@torch.no_grad()
def score_peer(model, tokenizer, questions):
    total = 0
    for question in questions:
        candidates = []
        for inputs, spans in windows(tokenizer, question):
            output = model.eval()(**inputs)
            inside = torch.tensor([span is not None for span in spans])
            allowed = (inside[:, None] & inside).triu().tril(29)
            scores = (output.start_logits.T + output.end_logits).masked_fill(~allowed, -torch.inf)
            start, end = divmod(scores.argmax().item(), len(spans))
            candidates.append((scores.max().item(), question["context"][spans[start][0] : spans[end][1]]))
        total += max(compute_f1(answer["text"], max(candidates)[1]) for answer in question["answers"])
    return 100 * total / len(questions)


def score_ours(model, training, held_out, rate):
    with tempfile.TemporaryDirectory() as folder:
        config = {"task": "squad", "init_from": str(model), "epochs": int(bool(training)), "learning_rate": rate}
        config |= {"global_batch_size": BATCH, "warmup_ratio": WARMUP_RATIO, "optimizer": {"name": "adamw"}}
        for key, paragraphs in {"train_data": training, "eval_data": held_out}.items():
            config[key] = f"{folder}/{key}.json"
            Path(config[key]).write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
        job = Job(Path(folder), config)
        job.run()
        return job.written("results.json")["f1"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a Hugging Face folder")
    parser.add_argument("data", type=Path)
    parser.add_argument("--train", type=float, default=0, help="the share of the paragraphs for one epoch of training")
    parser.add_argument("--max-words", type=int, default=10**6, help="leaves longer paragraphs out, to save time")
    parser.add_argument("--rate", type=float, default=1e-4)
    arguments = parser.parse_args()
    paragraphs = [each for article in json.loads(arguments.data.read_text())["data"] for each in article["paragraphs"]]
    paragraphs = [each for each in paragraphs if len(each["context"].split()) <= arguments.max_words]
    cut = round(arguments.train * len(paragraphs))
    training, held_out = questions_of(paragraphs[:cut]), questions_of(paragraphs[cut:])
    print(f"{len(training)} questions to train on, and {len(held_out)} to score")
    ours = score_ours(arguments.model.resolve(), paragraphs[:cut], paragraphs[cut:], arguments.rate)
    print(f"F1, bert_finetune: {ours:.2f}", flush=True)

    torch.manual_seed(0)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(arguments.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    if training:
        print(f"F1 with an untrained head: {score_peer(model, tokenizer, held_out):.2f}", flush=True)
        train_peer(model, tokenizer, training, arguments.rate)
    print(f"F1, transformers: {score_peer(model, tokenizer, held_out):.2f}")


if __name__ == "__main__":
    main()
