#!/usr/bin/env python3
"""Writes data/sample: an invented field guide as text, as shards in NVIDIA's layout, and as two labelled tasks.

Every animal has its own home, food, call and coat, and a document is about one animal. So a masked word follows from
its neighbours and from the rest of the passage, which a tiny model can learn in a minute.
"""

import argparse
import csv
import random
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PAD, _, CLS, SEP, MASK = range(len(SPECIAL_TOKENS))

FACT_NAMES = ["animal", "home", "food", "call", "coat", "move"]
FACTS = """
owl barn mice hoots speckled glides
frog pond flies croaks green leaps
wolf forest deer howls grey prowls
bee hive nectar buzzes striped hovers
lion savanna zebras roars golden stalks
duck lake weeds quacks glossy paddles
horse stable oats neighs chestnut gallops
snake desert lizards hisses scaly slithers
goat mountain thistles bleats shaggy climbs
seal harbour herring barks sleek dives
pig sty turnips grunts pink wallows
crow tower grain caws black hops
bear cave berries growls brown lumbers
cat kitchen cream purrs tabby creeps
hen yard corn clucks red struts
whale ocean krill sings blue swims
"""
SENTENCES = [
    "the {animal} lives in the {home} .",
    "every {time} the {animal} eats {food} .",
    "when it is {mood} , the {animal} {call} .",
    "a {coat} {animal} {move} across the {home} .",
    "it {move} back to the {home} each {time} .",
    "you can know the {animal} by its {coat} coat .",
    "a {mood} {animal} will look for {food} .",
    "it {call} loudly if it finds no {food} .",
    "in {season} the {home} is full of {food} .",
    "the young {animal} {call} and {move} all {season} .",
]
DETAILS = {
    "time": ["morning", "noon", "evening", "night"],
    "mood": ["hungry", "tired", "happy", "curious"],
    "season": ["spring", "summer", "autumn", "winter"],
}

Sentence = list[int]
Document = list[Sentence]


def choose_words(rng: random.Random) -> dict[str, str]:
    animals = [dict(zip(FACT_NAMES, line.split(), strict=True)) for line in FACTS.strip().splitlines()]
    return rng.choice(animals) | {name: rng.choice(options) for name, options in DETAILS.items()}


def write_documents(rng: random.Random, count: int) -> list[list[str]]:
    documents = []
    for _ in range(count):
        words = choose_words(rng)
        documents.append([rng.choice(SENTENCES).format(**words) for _ in range(rng.randint(8, 20))])
    return documents


def as_prose(document: list[str]) -> str:
    return " ".join(sentence.replace(" ,", ",").replace(" .", ".").capitalize() for sentence in document)


def tags_of(template: str) -> list[str]:
    """A coat that stands before its animal is a part of that entity."""
    marked = template.replace("{coat} {animal}", "B-ANIMAL I-ANIMAL").split()
    tags = {"{animal}": "B-ANIMAL", "{home}": "B-HOME", "{food}": "B-FOOD"}
    return [tags.get(word, word if word.endswith("-ANIMAL") else "O") for word in marked]


def write_tasks(output: Path, split: str, rng: random.Random, count: int) -> None:
    """The same sentences, with a tag for each word and with the topics that each touches on."""
    lines, rows = [], [["text", "labels"]]
    for template in rng.choices(SENTENCES, k=count):
        sentence = template.format(**choose_words(rng))
        lines += [f"{word}\t{tag}" for word, tag in zip(sentence.split(), tags_of(template), strict=True)] + [""]
        topics = [name for name in ("call", "food", "home", "move") if f"{{{name}}}" in template]
        rows.append([as_prose([sentence]), "|".join(topics)])
    for task in ("entities", "topics"):
        (output / task).mkdir(exist_ok=True)
    (output / "entities" / f"{split}.conll").write_text("\n".join(lines))
    with (output / "topics" / f"{split}.csv").open("w") as table:
        csv.writer(table, lineterminator="\n").writerows(rows)


def sentence_pairs(
    rng: random.Random, documents: list[Document], length: int
) -> Iterator[tuple[Sentence, Sentence, int]]:
    """Yields two segments and a label: 0 if the second follows the first, 1 if it comes from another document."""
    for document in documents:
        rest = list(document)
        while len(rest) >= 2:
            chunk = [rest.pop(0), rest.pop(0)]
            while rest and sum(map(len, chunk)) + len(rest[0]) <= length - 3:
                chunk.append(rest.pop(0))
            cut = rng.randint(1, len(chunk) - 1)
            label = rng.randint(0, 1)
            tail = rng.choice(documents)[: len(chunk) - cut] if label else chunk[cut:]
            first = sum(chunk[:cut], [])
            yield first, sum(tail, [])[: length - 3 - len(first)], label


def write_shard(path: Path, rng: random.Random, documents: list[Document], length: int, vocab_size: int) -> None:
    pairs = list(sentence_pairs(rng, documents, length))
    predictions = round(0.15 * length) + 1
    arrays = {
        "input_ids": np.zeros((len(pairs), length), np.int32),
        "input_mask": np.zeros((len(pairs), length), np.int8),
        "segment_ids": np.zeros((len(pairs), length), np.int8),
        "masked_lm_positions": np.zeros((len(pairs), predictions), np.int32),
        "masked_lm_ids": np.zeros((len(pairs), predictions), np.int32),
        "next_sentence_labels": np.array([label for _, _, label in pairs], np.int8),
    }
    for row, (first, second, _) in enumerate(pairs):
        tokens = [CLS, *first, SEP, *second, SEP]
        candidates = [position for position, token in enumerate(tokens) if token not in (CLS, SEP)]
        for index, position in enumerate(sorted(rng.sample(candidates, round(0.15 * len(tokens))))):
            arrays["masked_lm_positions"][row, index] = position
            arrays["masked_lm_ids"][row, index] = tokens[position]
            tokens[position] = rng.choices([MASK, tokens[position], rng.randrange(vocab_size)], [8, 1, 1])[0]
        arrays["input_ids"][row, : len(tokens)] = tokens
        arrays["input_mask"][row, : len(tokens)] = 1
        arrays["segment_ids"][row, len(first) + 2 : len(tokens)] = 1
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as shard:
        for name, array in arrays.items():
            shard.create_dataset(name, data=array, compression="gzip", track_times=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder to write, such as data/sample")
    output: Path = parser.parse_args().output
    rng = random.Random(0)
    texts = {
        "training_0": write_documents(rng, 1500),
        "training_1": write_documents(rng, 1500),
        "test_0": write_documents(rng, 200),
    }
    words = {
        word for documents in texts.values() for document in documents for line in document for word in line.split()
    }
    vocabulary = SPECIAL_TOKENS + sorted(words)
    ids = {word: index for index, word in enumerate(vocabulary)}
    output.mkdir(parents=True, exist_ok=True)
    (output / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    (output / "field_guide.txt").write_text("\n".join(map(as_prose, texts["training_0"][:600])) + "\n")
    for name, documents in texts.items():
        encoded = [[[ids[word] for word in line.split()] for line in document] for document in documents]
        for length in (32, 64):
            write_shard(output / f"seq{length}" / f"sample_{name}.hdf5", rng, encoded, length, len(vocabulary))
    for split, count in {"train": 96, "validation": 48}.items():
        write_tasks(output, split, rng, count)


if __name__ == "__main__":
    main()
