"""bert_data encode --deduplicate."""

import random

import pytest
from jobs import SAMPLE, contents
from texts import as_sentences, bert_data, make_documents, read_documents

DOCUMENTS = make_documents(600)
LONG = sum(make_documents(500, seed=1), [])  # it is cut into several
# Each differs from another only at its end.
DOCUMENTS += [LONG, [*LONG, "More."], DOCUMENTS[0][:-1], [*DOCUMENTS[1], "More."]]


def encode(folder, name, documents, *options, **launch):
    (folder / f"{name}.txt").write_text(as_sentences(documents))
    options = [
        "--tokenizer",
        SAMPLE / "bpe" / "tokenizer",
        "--layout",
        "sentences",
        "--holdout",
        0.1,
        "--shards",
        4,
        *options,
    ]
    return bert_data("encode", folder / f"{name}.txt", "--output", folder / name, *options, **launch)


@pytest.mark.parametrize("ranks", [None, 3])
def test_the_shards_are_those_of_the_text_without_its_repeats(tmp_path, ranks):
    rng, repeated = random.Random(0), []
    for count, document in enumerate(DOCUMENTS):
        repeated += [document, *rng.choices(DOCUMENTS[: min(count + 1, 600)], k=rng.randrange(3))]
    repeated.append(LONG)
    assert "were cut" in encode(tmp_path, "unique", DOCUMENTS)
    printed = encode(tmp_path, "repeated", repeated, "--deduplicate", ranks=ranks)
    assert f"dropped {len(repeated) - len(DOCUMENTS)} of the {len(repeated)} documents as repeats" in printed
    assert contents(tmp_path / "repeated") == contents(tmp_path / "unique")
    training = read_documents(tmp_path / "repeated")
    assert not any(document in training for document in read_documents(tmp_path / "repeated", "test")[:50])


def test_text_without_repeats_is_unchanged(tmp_path):
    encode(tmp_path, "plain", DOCUMENTS[:50])
    assert "dropped 0 of the 50 documents" in encode(tmp_path, "checked", DOCUMENTS[:50], "--deduplicate")
    assert contents(tmp_path / "checked") == contents(tmp_path / "plain")
