#!/usr/bin/env python3
"""Checks a published model's folder against transformers: fill-mask, a long document, or training with added words."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

import numpy as np  # noqa: E402
import torch  # noqa: E402
from jobs import BUILD, Job, run_command  # noqa: E402
from peer import to_masked_lm_inputs  # noqa: E402
from shards import write_shard  # noqa: E402
from texts import bert_data  # noqa: E402
from transformers import AutoModelForMaskedLM, AutoTokenizer  # noqa: E402

TEXTS = ["The capital of France is {}.", "  Él comió {} en São Paulo,\n\tand then {} left.", "東京は日本の{}です。"]
MOST_ERROR = 1e-4


def compare_fill_mask(folder: Path) -> None:
    """On the probabilities of the 20 likeliest tokens at each mask."""
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForMaskedLM.from_pretrained(folder)
    errors = []
    for form in TEXTS:
        text = form.replace("{}", tokenizer.mask_token)
        inputs = tokenizer(text, return_tensors="pt")
        with torch.no_grad():
            theirs = model(**inputs).logits[inputs.input_ids == tokenizer.mask_token_id].softmax(-1)
        command = [BUILD / "bin" / "bert_model", "fill-mask", folder, text, "--json", "--top", 20, "device=cpu"]
        printed = run_command(command)
        ours = json.loads(printed[printed.index("[\n") :])
        for guesses, wanted in zip(ours, theirs, strict=True):
            assert guesses[0]["token"] == wanted.argmax(), text
            errors += [abs(guess["score"] - wanted[guess["token"]].item()) for guess in guesses]
    print(f"the largest difference in {len(errors)} probabilities is {max(errors):.1e}")
    sys.exit(max(errors) > MOST_ERROR)


def compare_long_document(model_folder: Path, text: Path, folder: Path) -> None:
    """On the loss of the text's longest document, with every seventh token masked."""
    tokenizer = AutoTokenizer.from_pretrained(model_folder)
    document = max(text.read_text().split("\n\n"), key=len)
    ids = tokenizer(" ".join(document.splitlines()), truncation=True, return_tensors="np")["input_ids"]
    positions = np.arange(1, ids.shape[1] - 1, 7)
    arrays = {"input_ids": ids.copy(), "input_mask": np.ones_like(ids), "segment_ids": np.zeros_like(ids)}
    arrays |= {"masked_lm_positions": positions[None], "masked_lm_ids": ids[:, positions]}
    arrays |= {"next_sentence_labels": np.zeros(1, np.int8)}
    arrays["input_ids"][:, positions] = tokenizer.mask_token_id
    shard = write_shard(folder / "document.hdf5", arrays)
    printed = run_command([BUILD / "bin" / "bert_model", "evaluate", model_folder, shard, "device=cpu"])
    ours = json.loads(printed[printed.index("{") :])["mlm_loss"]
    with torch.no_grad():
        theirs = AutoModelForMaskedLM.from_pretrained(model_folder)(**to_masked_lm_inputs(arrays)).loss.item()
    print(f"on {ids.shape[1]} tokens the loss is {ours:.6f}, and that of transformers {theirs:.6f}")
    sys.exit(abs(ours - theirs) > MOST_ERROR)


def train_with_added_words(model: Path, text: Path, steps: int, folder: Path) -> None:
    tokenizer, shards = folder / "tokenizer", folder / "shards"
    print(bert_data("vocab", text, "--extend", model, "--add", 200, "--output", tokenizer))
    print(bert_data("encode", text, "--tokenizer", tokenizer, "--output", shards, "--holdout", 0.05))
    phase = {"train_data": str(shards), "eval_data": str(shards), "sequence_length": 128, "global_batch_size": 8}
    phase |= {"steps": steps, "learning_rate": 5e-5, "warmup_ratio": 0.1, "full_sentences": True}
    config = {"device": "cpu", "init_from": str(model), "tokenizer": str(tokenizer), "optimizer": {"name": "adamw"}}
    job = Job(folder, config | {"phases": [phase]})
    before = Job(folder / "before", config | {"phases": [phase | {"steps": 1, "learning_rate": 0}]})
    for name, run in {"before": before, f"after {steps} steps": job}.items():
        run.run()
        print(f"held-out loss {name}: {run.evaluations()[-1]['eval_mlm_loss']:.3f}")
    trained, report = AutoModelForMaskedLM.from_pretrained(job.checkpoint(1, steps), output_loading_info=True)
    tokens = len(AutoTokenizer.from_pretrained(job.checkpoint(1, steps)))
    assert not any(report.values()) and tokens == len(AutoTokenizer.from_pretrained(model)) + 200
    print(f"transformers loads {trained.get_input_embeddings().num_embeddings} rows and {tokens} tokens")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a Hugging Face folder")
    parser.add_argument("--train-on", type=Path, help="a text to add 200 words from, and to train on")
    parser.add_argument("--document", type=Path, help="a text with blank lines between documents, to score the longest")
    parser.add_argument("--steps", type=int, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.train_on:
            train_with_added_words(arguments.model, arguments.train_on, arguments.steps, Path(folder))
        elif arguments.document:
            compare_long_document(arguments.model, arguments.document, Path(folder))
        else:
            compare_fill_mask(arguments.model)


if __name__ == "__main__":
    main()
