"""bert_data removes only what it wrote, and does not blame the user for the file system's faults."""

import errno
import gzip
import json
import shutil

import pytest
from jobs import SAMPLE, contents, fault
from shards import random_rows, write_shard
from texts import as_sentences, bert_data, make_documents, refusal

TEXT = as_sentences(make_documents(20))


class Work:
    def __init__(self, folder):
        self.folder, self.text, self.output = folder, folder / "text.txt", folder / "out"
        self.text.write_text(TEXT)
        self.output.mkdir()

    def vocab(self, output=None, text=None):
        return ["vocab", text or self.text, "--output", output or self.output, "--size", 99, "--overwrite"]

    def encode(self, tokenizer=SAMPLE / "vocab.txt"):
        return ["encode", self.text, "--tokenizer", tokenizer, "--output", self.output, "--overwrite"]

    def put(self, name, text="mine"):
        (self.output / name).parent.mkdir(exist_ok=True)
        (self.output / name).write_text(text)
        return self.output / name

    def refusal_that_loses_nothing(self, *arguments):
        before = contents(self.folder)
        message = refusal(*arguments)
        assert contents(self.folder) == before
        return message


@pytest.fixture
def work(tmp_path):
    return Work(tmp_path)


SAVED_BY_TRANSFORMERS = json.dumps({"tokenizer_class": "BertTokenizer", "do_lower_case": True, "model_max_length": 512})


@pytest.mark.parametrize("beside", [{}, {"tokenizer_config.json": SAVED_BY_TRANSFORMERS}])
def test_vocab_spares_a_tokenizer_that_it_did_not_write(work, beside):
    for name, text in {"vocab.txt": (SAMPLE / "vocab.txt").read_text(), **beside}.items():
        work.put(name, text)
    assert "vocab.txt is in the way" in work.refusal_that_loses_nothing(*work.vocab())


def test_vocab_replaces_its_own_but_not_a_model_s_or_its_input(work):
    for kind in ("wordpiece", "sentencepiece", "wordpiece"):
        bert_data(*work.vocab(), "--type", kind)
    assert sorted(path.name for path in work.output.iterdir()) == ["tokenizer_config.json", "vocab.txt"]
    assert "would replace it" in work.refusal_that_loses_nothing(*work.vocab(text=work.output / "vocab.txt"))
    work.put("config.json", "{}")
    assert "is in the way" in work.refusal_that_loses_nothing(*work.vocab())


@pytest.mark.parametrize("has_been_used", [False, True])
def test_encode_spares_a_tokenizer_that_is_not_its_copy(work, has_been_used):
    bert_data(*work.vocab(work.output / "tokenizer"))
    for _ in range(2 * has_been_used):
        bert_data(*work.encode(work.output / "tokenizer"))
    assert "tokenizer is in the way" in work.refusal_that_loses_nothing(*work.encode())
    (work.output / "tokenizer").rename(work.folder / "moved")
    bert_data(*work.encode())
    bert_data(*work.encode(work.folder / "moved"))


def test_encode_replaces_its_copy_unless_it_is_reading_it(work):
    bert_data(*work.encode())
    assert "would replace it" in work.refusal_that_loses_nothing(*work.encode(work.output / "tokenizer"), "--cased")
    bert_data(*work.vocab(work.folder / "vocab"))
    bert_data(*work.encode(work.folder / "vocab"))
    assert contents(work.output / "tokenizer") == contents(work.folder / "vocab")


@pytest.mark.parametrize("kind", ["other layout", "renamed", "folder", "link", "linked tokenizer", "work folder"])
def test_encode_spares_what_only_has_a_name_like_ours(work, kind):
    bert_data(*work.encode())
    ours, other = work.output / "corpus_training_0000.hdf5", work.output / "corpus_training_0001.hdf5"
    if kind == "other layout":
        write_shard(other, random_rows(4))
    elif kind == "renamed":
        other = shutil.copy(ours, work.output / "corpus_training_old.hdf5")
    elif kind == "folder":
        work.put(f"{other.name}/notes.txt")
    elif kind == "link":
        other.symlink_to(ours)
    elif kind == "linked tokenizer":
        other = work.output / "tokenizer"
        other.symlink_to(other.rename(work.folder / "elsewhere"))
    else:
        other = work.put(".working/notes.txt")
    assert f"{other} is " in work.refusal_that_loses_nothing(*work.encode(), "--cased")


def test_leftovers_of_nfs_stop_nothing(work):
    bert_data(*work.encode())
    leftover = work.put("tokenizer/.nfs0001")
    work.put(".working/.nfs0002")
    bert_data(*work.encode(), "--cased", environment=fault("unlinkat", ".working", errno=errno.EBUSY))
    assert leftover.exists() and "faults: 0" in bert_data("inspect", work.output)


@pytest.mark.parametrize("pattern", ["in", "in/*/*.txt", "in/*/b.txt"])
@pytest.mark.parametrize("calls", ["stat", "readdir", "open"])
def test_a_search_that_fails_once_misses_no_file(work, calls, pattern):
    for name in ("in/one/b.txt", "in/two/b.txt"):
        (work.folder / name).parent.mkdir(parents=True)
        (work.folder / name).write_text(TEXT)
    work.text, mark = work.folder / pattern, work.folder / "struck"
    path = work.folder / ("in" if calls == "readdir" else "in/two")
    printed = bert_data(*work.encode(), environment=fault(calls, path, times=1, mark=mark, errno=errno.EIO))
    assert mark.exists() and "training: 40 documents" in printed


def test_a_read_that_fails_is_tried_again_and_is_never_the_file_s_fault(work):
    work.text.write_bytes(gzip.compress(as_sentences(make_documents(200)).encode()))
    bert_data(*work.encode())
    before = contents(work.output)
    assert "Input/output error" in bert_data(
        *work.encode(), environment=fault("pread", "text.txt", 2, 1, errno=errno.EIO)
    )
    assert contents(work.output) == before
    message = refusal(*work.encode(), environment=fault("pread", "text.txt", 2, errno=errno.EIO), status=1)
    assert "Input/output error" in message and "damaged" not in message and contents(work.output) == before
