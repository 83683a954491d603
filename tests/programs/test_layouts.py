"""Training on token shards, on MLPerf's layouts and on llm-pytorch's; and inspecting them."""

import re
import shutil

import h5py
import numpy as np
import pytest
from jobs import SAMPLE, Job, assert_agree, assert_same_run, small_config
from shards import random_rows, write_shard
from texts import as_sentences, bert_data, make_documents, refusal


def job_on(folder, data, tokenizer=SAMPLE / "vocab.txt", **phase):
    config = small_config() | {"tokenizer": tokenizer and str(tokenizer)}
    first = {"train_data": str(data), "eval_data": str(data), "sequence_length": 16, "global_batch_size": 20}
    config["phases"] = [config["phases"][0] | first | phase]
    return Job(folder, config)


def ragged_rows(arrays):
    lengths, counts = arrays["input_mask"].sum(1), (arrays["masked_lm_positions"] > 0).sum(1)
    sizes = {"input_ids": lengths, "segment_ids": lengths, "masked_lm_positions": counts, "masked_lm_ids": counts}
    return {name: [row[:size] for row, size in zip(arrays[name], sizes[name], strict=True)] for name in sizes}


def packed_rows(arrays):
    """Three sequences to a row, and then two, and then one."""
    rows = ragged_rows(arrays)
    groups = np.split(np.arange(30), np.cumsum([3, 2, 1] * 5)[:-1])
    rows["packed_input_len"] = [[len(row)] for row in rows["input_ids"]]
    rows["packed_masked_lm_len"] = [[len(row)] for row in rows["masked_lm_ids"]]
    rows["next_sentence_labels"] = arrays["next_sentence_labels"][:, None]
    for group in groups:
        for index in group:
            start = sum(len(rows["input_ids"][earlier]) for earlier in group[group < index])
            rows["masked_lm_positions"][index] = rows["masked_lm_positions"][index] + start
    return {
        name: [np.concatenate([values[index] for index in group]) for group in groups] for name, values in rows.items()
    }


def write_ragged(path, rows, **plain):
    with h5py.File(write_shard(path, plain, compression=None), "a") as shard:
        for name, values in rows.items():
            kind = np.int8 if name in ("segment_ids", "next_sentence_labels") else np.int16
            dataset = shard.create_dataset(name, (len(values),), h5py.vlen_dtype(kind))
            for index, row in enumerate(values):
                dataset[index] = np.asarray(row, kind)
    return path


def figure(printed, pattern):
    return float(re.search(pattern, printed)[1])


def test_mlperfs_layouts_train_as_nvidias_does(tmp_path):
    arrays = random_rows(30)
    labels = arrays["next_sentence_labels"]
    narrow = {name: array.astype(np.int16) if array.itemsize == 4 else array for name, array in arrays.items()}
    nvidia = job_on(tmp_path / "nvidia", write_shard(tmp_path / "nvidia.hdf5", arrays))
    nvidia.run()
    for word, path in {
        "padded": write_shard(tmp_path / "a.hdf5", narrow, compression=None),
        "variable-length": write_ragged(tmp_path / "b.hdf5", ragged_rows(arrays), next_sentence_labels=labels),
        "packed": write_ragged(tmp_path / "c.hdf5", packed_rows(arrays)),
    }.items():
        job = job_on(tmp_path / word, path)
        job.run()
        assert job.results() == nvidia.results()
        printed = bert_data("inspect", path)
        assert word in printed and "sequences: 30\n" in printed
        assert figure(printed, r"lengths: mean ([\d.]+)") == pytest.approx(arrays["input_mask"].sum() / 30, abs=0.05)
        assert figure(printed, r"label 1: ([\d.]+)") == pytest.approx(100 * labels.mean(), abs=0.005)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("input_ids", lambda row: row + 146, "outside the vocabulary"),
        ("input_ids", lambda row: row[:-1], "input_ids has"),
        ("input_ids", lambda row: np.append(row, 7), "leaves out its last 1 tokens"),
        ("masked_lm_positions", lambda row: row * 0 + 1, "masked_lm_positions holds 1"),
        ("next_sentence_labels", lambda row: row[:-1], "next_sentence_labels has 0 values left"),
        ("packed_input_len", lambda row: -row, "are needed"),
    ],
)
def test_a_bad_packed_row_is_named(tmp_path, name, change, message):
    rows = packed_rows(random_rows(30))
    rows[name][12] = change(rows[name][12])
    error = refusal("inspect", write_ragged(tmp_path / "x.hdf5", rows), "--tokenizer", SAMPLE / "vocab.txt")
    assert "x.hdf5 row 12: " in error and message in error


def test_llm_pytorchs_shards_are_masked_afresh_but_not_for_evaluation(tmp_path):
    arrays = random_rows(20)
    unmasked = {"input_ids": arrays["input_ids"], "attention_masks": arrays["input_mask"]}
    path = write_shard(tmp_path / "shard-0.hdf5", unmasked | {"special_tokens_masks": 1 - arrays["input_mask"]})
    job = job_on(tmp_path, path, learning_rate=0)
    job.run("model.hidden_dropout_prob=0", "model.attention_probs_dropout_prob=0", "eval.every_steps=1")
    assert len({round(record["loss"], 4) for record in job.steps()}) == 4
    assert all(record["loss"] == record["mlm_loss"] for record in job.steps())
    assert [record["eval_mlm_loss"] for record in job.evaluations()] == [job.evaluations()[0]["eval_mlm_loss"]] * 4
    assert "sentence_task to none" in job_on(tmp_path / "nsp", path, sentence_task="nsp").error()
    assert "takes a tokenizer" in job_on(tmp_path / "bare", path, tokenizer=None).error()
    assert "llm-pytorch" in bert_data("inspect", path)

    write_shard(path, unmasked | {"special_tokens_masks": np.ones_like(arrays["input_mask"])})
    spared = job_on(tmp_path / "spared", path)
    spared.run()
    assert [record["loss"] for record in spared.steps()] == [0] * 4


def encode(folder, documents, *flags, kind="wordpiece"):
    folder.mkdir(exist_ok=True)
    (folder / "text.txt").write_text(as_sentences(documents))
    bert_data("vocab", folder / "text.txt", "--output", folder / "vocab", "--size", 200, "--type", kind)
    bert_data("encode", folder / "text.txt", "--tokenizer", folder / "vocab", "--output", folder / "shards", *flags)
    return folder / "shards"


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("tokens"), make_documents(8, sentences=(2, 3)), "--holdout", 0.3)


def test_token_shards_serve_both_phases_on_any_ranks_and_resume(tmp_path, shards):
    jobs = [job_on(tmp_path / name, shards, shards / "tokenizer") for name in ("whole", "paused", "ranks")]
    for job in jobs:
        second = {"sequence_length": 40, "masking": "ngram", "sentence_task": "sop"}
        job.config["phases"].append(job.config["phases"][0] | second)
    whole, paused, ranks = jobs
    whole.run()
    assert whole.steps()[3]["epoch"] > 1
    paused.run("--stop-after", 3)
    assert "masking token -> " in paused.error("phases.1.masking=whole_word")
    paused.run()
    assert_same_run(paused, whole)
    ranks.run(ranks=3)
    assert_agree(ranks, whole)


def test_a_sentencepiece_run_saves_its_tokenizer(tmp_path):
    shards = encode(tmp_path, make_documents(40), kind="sentencepiece")
    job = job_on(tmp_path, shards, tmp_path / "vocab", masking="whole_word")
    job.run()
    assert "faults: 0" in bert_data("inspect", shards, "--tokenizer", job.checkpoint(1, 4))
    assert (job.checkpoint(1, 4) / "spiece.model").read_bytes() == (tmp_path / "vocab" / "spiece.model").read_bytes()


def test_one_sentence_documents_train_only_without_a_pair_task(tmp_path):
    shards = encode(tmp_path, make_documents(100, sentences=(1, 1)))
    job = job_on(tmp_path, shards, tmp_path / "vocab")
    assert "100 of the 100 documents have only one sentence" in job.error() and not job.output.exists()
    job.run("phases.1.sentence_task=none")
    assert job.status() == ("finished", 1, 4)


def test_shards_of_another_tokenizer_are_refused(tmp_path, shards):
    assert f"another vocabulary than {SAMPLE}/vocab.txt. Set tokenizer to {shards}" in job_on(tmp_path, shards).error()
    assert "another vocabulary" in refusal("inspect", shards, "--tokenizer", SAMPLE / "vocab.txt")
    cased = encode(tmp_path / "cased", make_documents(8), "--cased")
    assert "text that was cased, accents kept" in job_on(tmp_path, cased, cased.parent / "vocab").error()


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("tokens", -1, 200, "holds the id 200, outside the vocabulary of 200"),
        ("sentence_offsets", 2, 0, "of sentence_offsets do not rise"),
        ("document_offsets", -1, 10**12, "of document_offsets do not rise"),
        ("blocks", (0, 0), 1, "impossible counts"),
        ("blocks", (0, 2), 9999, "tokens does not have 9999 values"),
        (None, "format_version", 2, "format version 2"),
    ],
)
def test_a_damaged_token_shard_is_named(tmp_path, shards, name, index, value, message):
    copy = shutil.copytree(shards, tmp_path / "shards")
    with h5py.File(copy / "corpus_training_0000.hdf5", "a") as shard:
        (shard[name] if name else shard.attrs)[index] = value
    printed = bert_data("inspect", copy, status=2)
    assert "faults: 1" in printed and "corpus_training_0000.hdf5" in printed and message in printed


def test_inspect_reports_what_is_in_the_shards(tmp_path):
    documents = [
        [f"The owl eats {food}.", "The owl hoots.", "The 東 owl"] for food in ("mice", "flies", "corn", "oats")
    ]
    (tmp_path / "text.txt").write_text(as_sentences(documents))
    bert_data("encode", tmp_path / "text.txt", "--tokenizer", SAMPLE / "vocab.txt", "--output", tmp_path / "shards")
    printed = bert_data("inspect", tmp_path / "shards")
    for line in (
        "documents: 4,",
        "sentences: 12\n",
        "tokens: 48\n",
        "[UNK]: 8.33%",
        "duplicates: 50.0%",
        "sample: [CLS] ",
    ):
        assert line in printed
    assert re.search(r"sentence lengths: mean 4.0, from 3 to 5\n +3 to 4 +66.7% #+\n +5 to 8 +33.3%", printed)
    printed = bert_data("inspect", SAMPLE / "seq32", "--tokenizer", SAMPLE / "vocab.txt")
    assert figure(printed, r"([\d.]+)% \[MASK\]") == pytest.approx(80, abs=0.5) and " the " in printed
