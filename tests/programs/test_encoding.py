"""bert_data on text as people have it, and on text that cannot serve."""

import errno
import gzip
import json
import resource
import shutil
import signal
import subprocess
import textwrap

import h5py
import pytest
from jobs import contents, fault
from texts import PROGRAM, as_sentences, bert_data, make_documents, read_documents, refusal, tokenize

DOCUMENTS = make_documents(900)  # more than one chunk
TEXT = as_sentences(DOCUMENTS)
PARAGRAPHS = [" ".join(document) for document in DOCUMENTS]
JSON_LINES = "".join(json.dumps({"id": index, "text": text}) + "\n" for index, text in enumerate(PARAGRAPHS))


def zstd(data):
    """A frame of stored blocks, which needs no library to write."""
    blocks = [data[at : at + 100_000] for at in range(0, len(data), 100_000)]
    sized = [(len(block) << 3 | (block is blocks[-1])).to_bytes(3, "little") + block for block in blocks]
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(sized)


class Corpus:
    """Encodes files with one vocabulary."""

    def __init__(self, folder, tokenizer):
        self.folder, self.tokenizer, self.output = folder, tokenizer, folder / "shards"

    def write(self, data, name="text.txt"):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return self.folder / name

    def arguments(self, *more):
        return ["encode", *more, "--tokenizer", self.tokenizer, "--output", self.output]

    def encode(self, *more, **options):
        return bert_data(*self.arguments(*more), **options)

    def refusal(self, *more, **options):
        message = refusal(*self.arguments(*more), **options)
        assert not self.output.exists()
        return message


SPLIT = ("--shards", 3, "--holdout", 0.1)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    corpus = Corpus(folder, folder / "tokenizer")
    bert_data("vocab", corpus.write(TEXT), "--output", corpus.tokenizer, "--size", 600, "--threads", 1)
    corpus.encode(folder / "text.txt", *SPLIT, "--threads", 1)
    return corpus


@pytest.fixture
def corpus(tmp_path, clean):
    return Corpus(tmp_path, clean.tokenizer)


@pytest.mark.parametrize("end", ["", "\r", "\n", "\r\n"])
def test_a_short_file_of_bare_returns_keeps_its_lines_however_it_ends(corpus, end):
    def ids(text):
        return bert_data("tokenize", "--tokenizer", corpus.tokenizer, corpus.write(text))

    assert ids("\r".join(DOCUMENTS[0]) + end) == ids("\n".join(DOCUMENTS[0]))


def test_the_shards_hold_each_document_once(tmp_path, clean):
    ids = iter(tokenize(tmp_path, sum(DOCUMENTS, []), "--tokenizer", clean.tokenizer))
    expected = [[next(ids) for _ in document] for document in DOCUMENTS]
    held_out = read_documents(clean.output, "test")
    assert held_out == expected[9::10]
    assert read_documents(clean.output) == [document for document in expected if document not in held_out]
    assert len(list(clean.output.glob("*_training_*"))) == 3
    with h5py.File(clean.output / "corpus_test_0000.hdf5") as shard:
        assert shard.attrs["format_version"] == 1 and len(shard.attrs["tokenizer_fingerprint"]) == 16


FORMS = {
    "bom": (b"\xef\xbb\xbf" + TEXT.encode(), "sentences"),
    "crlf": (TEXT.replace("\n", "\r\n"), "sentences"),
    "cr": (TEXT.replace("\n", "\r"), "sentences"),
    "utf-16": (TEXT.replace("\n", "\r\n").encode("utf-16"), "UTF-16LE"),
    "utf-16-be": (TEXT.encode("utf-16-be"), "UTF-16BE"),
    "utf-32": (TEXT.encode("utf-32"), "UTF-32LE"),
    "utf-32-be": (TEXT.encode("utf-32-be"), "UTF-32BE"),
    "blank runs": ("\n \n" + TEXT.replace("\n\n", "\n\t\n\u00a0\n\n").rstrip(), "sentences"),
    "gzip members": (gzip.compress(TEXT.encode()[:9999]) + gzip.compress(TEXT.encode()[9999:]), "gzip"),
    "zstd": (zstd(TEXT.encode("utf-16")), "zstd, UTF-16LE"),
    "lines": ("\n".join(PARAGRAPHS), "--layout lines"),
    "paragraphs": ("\n\n\n".join(PARAGRAPHS), "--layout paragraphs"),
    "wrapped": ("\n\n".join(textwrap.fill(text, 60) for text in PARAGRAPHS), "--layout paragraphs"),
    "jsonl": ("\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n") + '{"text": null}\x1a', "--layout jsonl"),
    "half pairs": (TEXT.replace(".\n", ".\ud83d\n", 3).encode("utf-16", "surrogatepass"), "3 bytes of invalid UTF-8"),
    "escaped half pairs": (JSON_LINES.replace('"}', '\\ude00\\uD83D"}', 2), "4 bytes of invalid UTF-8"),
    "stray bytes": (TEXT.encode().replace(b".\n", b".\xff\n", 7), "7 bytes of invalid UTF-8"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_text_gives_the_same_shards(corpus, clean, form):
    data, reported = FORMS[form]
    assert reported in corpus.encode(corpus.write(data, "unnamed"), *SPLIT)
    assert contents(corpus.output) == contents(clean.output)


@pytest.mark.parametrize(("form", "ranks", "threads"), [("gzip members", None, 5), ("wrapped", 3, 2)])
def test_ranks_and_threads_change_nothing(corpus, clean, form, ranks, threads):
    corpus.encode(corpus.write(FORMS[form][0]), *SPLIT, "--threads", threads, ranks=ranks)
    assert contents(corpus.output) == contents(clean.output)


def test_folders_and_globs_of_mixed_files(corpus, clean):
    corpus.write(as_sentences(DOCUMENTS[:300]), "in/a b/1.txt")
    corpus.write("", "in/a b/2.txt")
    corpus.write(b"\0" * 99, "in/.DS_Store")
    corpus.write(gzip.compress("\n".join(PARAGRAPHS[300:500]).encode()), "in/b.gz")
    corpus.write("".join(JSON_LINES.replace('"text"', '"body"').splitlines(True)[500:]), "more/c.jsonl")
    corpus.output = corpus.folder / "in" / "shards"
    inputs = [corpus.folder / "in", corpus.folder / "more" / "*.jsonl", corpus.folder / "in" / "b.gz"]
    for again in ([], ["--overwrite"]):
        corpus.encode(*inputs, *SPLIT, "--text-field", "body", *again)
        assert contents(corpus.output) == contents(clean.output)


@pytest.mark.parametrize(("place", "name"), [("tokenizer", ""), (".", ""), ("tokenizer", "vocab.txt")])
def test_a_tokenizer_inside_the_input_is_not_read_as_text(corpus, clean, place, name):
    corpus.write(TEXT, "tokenizer/text.txt")
    corpus.tokenizer = shutil.copytree(clean.tokenizer, corpus.folder / place, dirs_exist_ok=True) / name
    corpus.encode(corpus.folder, *SPLIT)
    assert contents(corpus.output) == contents(clean.output)


@pytest.mark.parametrize("kind", ["wordpiece", "sentencepiece"])
def test_a_vocabulary_is_the_same_every_time(corpus, kind):
    for name, threads in (("bom", 1), ("jsonl", 3)):
        path = corpus.write(FORMS[name][0], f"{name}.txt")
        bert_data("vocab", path, "--output", corpus.folder / name, "--size", 300, "--type", kind, "--threads", threads)
    assert contents(corpus.folder / "bom") == contents(corpus.folder / "jsonl")


def test_the_output_may_hold_the_input_and_spares_what_is_not_ours(corpus):
    corpus.output = corpus.folder
    corpus.write(TEXT, "texts/a.txt")
    notes = corpus.write("mine", "tokenizer/notes.txt")
    assert "it holds notes.txt" in refusal(*corpus.arguments(corpus.folder / "texts", "--overwrite"))
    notes.unlink()
    corpus.encode(corpus.folder / "texts", "--overwrite")
    assert len(read_documents(corpus.output)) == len(DOCUMENTS)


def test_a_small_corpus_gives_fewer_shards_and_tokens(corpus):
    path = corpus.write("It sat.\nIt left.\n\nIt came.\nIt ate.\n")
    corpus.tokenizer = corpus.output / "tokenizer"
    assert "only enough for" in bert_data("vocab", path, "--output", corpus.tokenizer, "--size", 30000)
    corpus.encode(path, "--shards", 64)
    assert [len(document) for document in read_documents(corpus.output)] == [2, 2]


def test_long_documents_are_cut_and_lose_nothing(corpus):
    lines = [*sum(DOCUMENTS, []) * 7, "", " ".join(PARAGRAPHS * 2)]
    assert "were cut" in corpus.encode(corpus.write("\n".join(lines)), "--layout", "sentences")
    documents = read_documents(corpus.output)
    assert max(sum(map(len, document)) for document in documents) == 65536
    expected = [id for line in tokenize(corpus.folder, lines, "--tokenizer", corpus.tokenizer) for id in line]
    assert [id for document in documents for sentence in document for id in sentence] == expected
    with h5py.File(corpus.output / "corpus_training_0000.hdf5") as shard:
        assert len(shard["blocks"]) > 1
    assert "faults: 0" in bert_data("inspect", corpus.output)


BAD = {
    "empty": ("", [], "holds no text"),
    "blank": ("\ufeff \r\n\u200b\n", [], "holds no text"),
    "one document": ("\r\n".join(sum(DOCUMENTS, [])), ["--layout", "sentences"], "is one document"),
    "few to hold out": (as_sentences(DOCUMENTS[:3]), ["--holdout", 0.1], "two to hold out, and there are 3"),
    "field": (JSON_LINES, ["--text-field", "body"], "line 1: it has no field 'body'. Name the right one"),
    "number": ('{"text": 5}', [], "line 1: its field 'text' holds a JSON number"),
    "array": ('[{"text": "a"}]', ["--layout", "jsonl"], "jq -c"),
    "latin-1": (TEXT.encode("latin-1"), [], "text.txt is not a text file in UTF-8, UTF-16 or UTF-32"),
    "gbk": ("今天天气很好。\n".encode("gbk") * 9, [], "such as GBK"),
    "binary": (bytes(range(256)) * 9, [], "not a text file"),
    "cut xz": (b"\xfd7zXZ\0", [], "damaged xz file: it ends too early"),
    "cut gzip": (gzip.compress(TEXT.encode())[:-9], [], "damaged gzip file: it ends too early"),
    "cut zstd": (zstd(TEXT.encode())[:-9], [], "damaged zstd file: it ends too early"),
    "long line": ("One.\n\nTwo.\n" + "ab " * (6 << 20), [], "text.txt line 4 is over 16 MiB"),
    "long word": ("One.\n\nTwo " + "a" * (1 << 20) + "a\n", [], "text.txt line 3 has over 1 MiB with no space"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_text_is_named_and_leaves_nothing(corpus, case):
    data, flags, message = BAD[case]
    assert message in corpus.refusal(corpus.write(data), *flags)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_broken_json_line_is_named(corpus, ranks):
    path = corpus.write(JSON_LINES.replace('{"id": 800,', '{"id" 800,'))
    assert "text.txt line 801: it is not valid JSON" in corpus.refusal(path, ranks=ranks)


def test_bad_arguments_are_named(corpus):
    assert "nothing is at" in corpus.refusal(corpus.folder / "*.text")
    assert "--holdout" in corpus.refusal(corpus.write(TEXT), "--holdout", "5%")
    assert "no command" in refusal()
    for kind in ("wordpiece", "sentencepiece"):
        assert "no text" in refusal(
            "vocab", corpus.write("\n"), "--output", corpus.output, "--size", 99, "--type", kind
        )
    assert "Raise --size" in refusal(
        "vocab", corpus.write(TEXT), "--output", corpus.output, "--size", 9, "--type", kind
    )


@pytest.mark.parametrize("text", ["▁▁ ▁\n", "▁\u200b▁\u2028▁\n", "▁\nskipped ▅\n"])
def test_text_that_sentencepiece_would_discard_is_refused(corpus, text):
    arguments = ("--output", corpus.output, "--size", 99, "--type", "sentencepiece")
    assert "no text" in refusal("vocab", corpus.write(text), *arguments)


def test_it_warns_of_text_that_will_train_badly(corpus):
    assert "WARNING" not in corpus.encode(corpus.write(TEXT))
    for text, warning in [
        (TEXT.replace("\n\n", "\n東京 の 天気\n\n").replace(" ", " 東 "), "of the tokens are [UNK]"),
        (as_sentences([document + ["Click here."] * len(document) for document in DOCUMENTS]), "50% of the sentences"),
        ("\n".join(document[0] for document in DOCUMENTS), "900 of the 900 documents have only one sentence"),
    ]:
        assert warning in corpus.encode(corpus.write(text), "--overwrite")


def test_earlier_shards_are_replaced_only_on_request_and_success(corpus):
    corpus.encode(corpus.write(TEXT), *SPLIT)
    before = contents(corpus.output)
    assert "--overwrite" in refusal(*corpus.arguments(corpus.folder / "text.txt"))
    refusal(*corpus.arguments(corpus.write(""), "--overwrite"))
    assert contents(corpus.output) == before
    corpus.encode(corpus.write(TEXT), "--overwrite")
    assert [path.name for path in corpus.output.glob("*.hdf5")] == ["corpus_training_0000.hdf5"]


def test_overwriting_mends_a_damaged_copy_of_the_tokenizer(corpus, clean):
    corpus.write("", "shards/tokenizer/vocab.txt")
    assert "--overwrite" in refusal(*corpus.arguments(corpus.write(TEXT)))
    corpus.encode(corpus.write(TEXT), *SPLIT, "--overwrite")
    assert contents(corpus.output) == contents(clean.output)


@pytest.mark.parametrize(
    ("calls", "path"), [("write", "spool"), ("fsync", "training_0001"), ("rename", "training_0001")]
)
def test_a_killed_run_leaves_nothing_that_trains(corpus, clean, calls, path):
    text = corpus.write(TEXT)
    corpus.encode(text, *SPLIT, environment=fault(calls, path, signal=signal.SIGKILL), status=-signal.SIGKILL)
    assert ("was interrupted" if calls == "rename" else "holds no .hdf5") in refusal("inspect", corpus.output)
    corpus.encode(text, *SPLIT)
    assert contents(corpus.output) == contents(clean.output)


@pytest.mark.parametrize(("calls", "path"), [("write", "spool"), ("fsync", "training_0001")])
def test_a_full_disk_is_named(corpus, calls, path):
    environment = fault(calls, path, errno=errno.ENOSPC)
    assert "No space left" in corpus.refusal(corpus.write(TEXT), *SPLIT, environment=environment, status=1)


def test_memory_does_not_grow_with_the_input(corpus):
    """Under a cap that is less than the size of its shards."""
    path = corpus.write(gzip.compress(TEXT.encode() * 20, 1) * 23)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (96 << 20, 96 << 20))

    subprocess.run(list(map(str, [PROGRAM, *corpus.arguments(path, "--threads", 1)])), preexec_fn=cap, check=True)
    assert sum(shard.stat().st_size for shard in corpus.output.glob("*.hdf5")) > 96 << 20
