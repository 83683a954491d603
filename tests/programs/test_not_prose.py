"""bert_data on data sets as they are found: tables, pointers, a folder's other files and extractors' marks."""

import csv
import gzip
import html
import io
import json
import os
import re
import shutil

import pytest
from jobs import BUILD, ROOT, contents, run_command
from texts import as_sentences, bert_data, make_documents, read_documents, refusal

DOCUMENTS = make_documents(900)  # more than one chunk
DOCUMENTS[0][0] = "Tom & Ann know that 1 < 2."
FEW = DOCUMENTS[:12]
TEXT = as_sentences(FEW)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def json_lines(documents):
    return "".join(json.dumps({"text": " ".join(document)}) + "\n" for document in documents)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prose")
    bert_data("vocab", write(folder / "all.txt", as_sentences(DOCUMENTS)), "--output", folder / "vocab", "--size", 600)
    write(folder / "few.txt", TEXT)
    for name in ("all", "few"):
        bert_data("encode", folder / f"{name}.txt", "--tokenizer", folder / "vocab", "--output", folder / name)
    return folder


@pytest.fixture
def into(tmp_path, clean):
    return ["--tokenizer", clean / "vocab", "--output", tmp_path / "shards"]


def table(header=True, **dialect):
    text = io.StringIO()
    rows = [[index, f"https://news.example/{index}", ", so\n".join(document)] for index, document in enumerate(FEW)]
    csv.writer(text, **dialect).writerows([["id", "url", "body"]] * header + rows)
    return text.getvalue()


LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4b' * 32}\nsize 734004311\n"
ANNEX_KEY = f"/annex/objects/SHA256E-s734004311--{'4b' * 32}.txt"
RECORDS = [{"id": index, "text": " ".join(document)} for index, document in enumerate(FEW)]
NOT_PROSE = {
    "a.csv": (table(), "is a table"),
    "csv.txt": (table(), "is a table"),
    "packed csv": (gzip.compress(table().encode("utf-16")), "is a table"),
    "headless.txt": (table(header=False), "is a table"),
    "titled.txt": ("Articles of May\n\n" + table(delimiter=";", quoting=csv.QUOTE_ALL), "is a table"),
    "tabs.txt": ("".join(f'"{first}\t{second}\n' for first, second, *_ in FEW), "is a table"),
    "lfs.txt": (LFS_POINTER, "`git lfs pull`"),
    "lfs.csv.gz": (LFS_POINTER.replace("\n", "\r\n"), "`git lfs pull`"),
    "annex.txt": (ANNEX_KEY + "\n", "`git annex get`"),
    "a.txt.dvc": ("outs:\n- md5: 4b4b\n  size: 734004311\n  path: a.txt\n", "`dvc pull`"),
    "missing.txt": ("404: Not Found", "Download it again"),
    "page.jsonl": ("\n<!DOCTYPE html>\n<title>Sign in</title>\nPlease sign in.\n", "is HTML or XML"),
    "denied.txt": ("<Error><Code>AccessDenied</Code></Error>", "is HTML or XML"),
    "dump.txt": (f"<mediawiki version='0.11'>\n<page>\n<text>{TEXT}", "WikiExtractor"),
    "tagged.txt": (f'<doc id="1">\n<p>\n{TEXT}</p>\n</doc>\n', "is HTML or XML"),
    "indented.txt": (json.dumps({"data": RECORDS}, indent=2), "jq -c"),
    "strings.txt": (json.dumps(FEW[0], indent=2), "jq -c"),
    "printed.txt": ("\n".join(map(str, RECORDS)), "json.dumps"),
    "rich.txt": ("{\\rtf1\\ansi\n" + TEXT + "}", "plain text"),
    "crawl.warc": ("WARC/1.0\r\nWARC-Type: response\r\n\r\nHTTP/1.1 200 OK\r\n", "line 2 has 'WARC-Type: response'"),
}


@pytest.mark.parametrize("name", NOT_PROSE)
def test_what_is_not_prose_is_refused_by_name(tmp_path, into, name):
    data, remedy = NOT_PROSE[name]
    folder = write(tmp_path / "in" / "0.txt", TEXT).parent
    path = write(folder / name, data)
    for arguments in (["encode", folder, *into], ["vocab", folder, *into[2:], "--size", 99]):
        message = refusal(*arguments)
        assert str(path) in message and remedy in message and not (tmp_path / "shards").exists()


def test_a_pointer_is_refused_whatever_is_asked(tmp_path, into):
    path = write(tmp_path / "a.txt", LFS_POINTER)
    assert "git lfs pull" in refusal("encode", path, *into, "--layout", "lines")
    assert "git lfs pull" in refusal("tokenize", path, *into[:2])
    (tmp_path / "b.txt").symlink_to(".git" + ANNEX_KEY)
    assert "git annex get" in refusal("encode", tmp_path / "b.txt", *into)


def test_options_that_hide_a_table_or_do_nothing_get_a_warning(tmp_path, into):
    printed = bert_data(
        "encode", write(tmp_path / "a.csv", table()), *into, "--layout", "lines", "--text-field", "body"
    )
    assert re.search("WARNING.*a.csv seems to be a table", printed)
    assert re.search("WARNING.*--text-field body had no effect", printed)
    path = write(tmp_path / "a.jsonl", json_lines(FEW))
    assert "seems to be JSON Lines" in bert_data("encode", path, *into, "--overwrite", "--layout", "lines")
    assert "WARNING" not in bert_data("encode", path, *into, "--overwrite", "--text-field", "text")


@pytest.mark.parametrize(
    ("training", "held_out"),
    [
        ("data/train.jsonl", ["data/test.jsonl"]),
        ("train-00000-of-00001-4b4b.jsonl", ["validation-00000-of-00002-77ab.jsonl"]),
        ("wiki.train.raw", ["wiki.test.raw", "wiki.valid.raw"]),
        ("train/00.jsonl", ["val.jsonl", "test/train_station.jsonl"]),
    ],
)
def test_a_data_set_s_folder_gives_its_training_split(tmp_path, clean, into, training, held_out):
    folder = tmp_path / "dev" / "set"
    write(folder / training, json_lines(FEW))
    others = [*held_out, "README.md", "LICENSE-MIT", "dataset_info.json", training + ".dvc"]
    for name in others:
        write(folder / name, json_lines(DOCUMENTS[20:24]))
    printed = bert_data("encode", folder, *into)
    assert contents(tmp_path / "shards") == contents(clean / "few")
    assert "WARNING" not in printed and all(str(folder / name) in printed for name in others)


def test_named_files_are_read_and_doubtful_ones_get_a_warning(tmp_path, into):
    names = ["train.txt", "test.txt", "README.md", "load.py"]
    paths = [write(tmp_path / "in" / name, as_sentences(DOCUMENTS[i:12:4])) for i, name in enumerate(names)]
    warnings = "".join(re.findall("WARNING.*", bert_data("encode", *paths, *into)))
    assert [name in warnings for name in names] == [False, True, True, True]
    assert len(read_documents(tmp_path / "shards")) == 12
    assert "WARNING" not in bert_data("encode", paths[1], *into, "--overwrite")
    write(tmp_path / "notes" / "README.md", TEXT)
    assert "README.md" in refusal("encode", tmp_path / "notes", *into, "--overwrite")


def test_articles_whose_names_have_a_split_s_word_are_read(tmp_path, into):
    for i, name in enumerate(["Train_station.txt", "Test_cricket.txt", "Blood test.txt", "License_plate.txt"]):
        write(tmp_path / "test" / name, as_sentences(DOCUMENTS[i:12:4]))
    assert "WARNING" not in bert_data("encode", tmp_path / "test", *into)
    assert len(read_documents(tmp_path / "shards")) == 12


def paragraphs(document):
    return [" ".join(document[:2]), " ".join(document[2:])]


def wikiextractor(documents):
    def article(index, lines):
        tag = f'<doc id="{index}" url="https://wiki.example/?curid={index}" title="A &amp; {index}">'
        return f"{tag}\nA &amp; {index}\n\n{html.escape(lines, quote=False)}\n\n</doc>\n"

    redirect = article(0, "")
    return "".join(article(i, "\n\n".join(paragraphs(document))) + redirect for i, document in enumerate(documents))


def wikiextractor_json(documents):
    texts = [html.escape("\n".join(paragraphs(document)), quote=False) for document in documents] + [""]
    return "".join(json.dumps({"id": "7", "revid": "9", "title": "A", "text": text}) + "\n" for text in texts)


def wet(documents):
    def record(kind, body):
        fields = f"WARC-Type: {kind}\r\nWARC-Target-URI: https://a.example/\r\nContent-Length: {len(body.encode())}"
        return f"WARC/1.0\r\n{fields}\r\n\r\n{body}\r\n\r\n"

    pages = [record("conversion", "\n\n".join(paragraphs(document)) + "\n") for document in documents]
    return record("warcinfo", "Software-Info: a crawler\r\npublisher: nobody\r\n") + "".join(pages)


def wiki40b(document):
    return "\n_START_ARTICLE_\nA title\n_START_SECTION_\n{}\n_START_PARAGRAPH_\n{}".format(
        document[0], "_NEWLINE_".join(document[1:])
    )


WRAPPED = {
    "wikiextractor": wikiextractor,
    "wikiextractor crlf": lambda documents: wikiextractor(documents).replace("\n", "\r\n"),
    "wikiextractor json": wikiextractor_json,
    "wet": wet,
    "wet lf": lambda documents: wet(documents).replace("\r\n", "\n"),
    "wiki40b": lambda documents: "".join(map(wiki40b, documents)),
    "wiki40b json": lambda documents: json_lines([wiki40b(document)] for document in documents),
    "endoftext": lambda documents: "<|endoftext|>\n".join("\n\n".join(paragraphs(one)) for one in documents),
}


@pytest.mark.parametrize(
    ("form", "ranks"), [*((form, None) for form in WRAPPED), ("wikiextractor", 3), ("wet", 2)], ids=str
)
def test_an_extractor_s_marks_are_edges_and_no_tokens(tmp_path, clean, into, form, ranks):
    write(tmp_path / "AA" / "wiki_00", WRAPPED[form](DOCUMENTS[:800]))
    write(tmp_path / "AA" / "wiki_01", gzip.compress(WRAPPED[form](DOCUMENTS[800:]).encode()))
    assert "WARNING" not in bert_data("encode", tmp_path / "AA", *into, "--threads", 3, ranks=ranks)
    assert contents(tmp_path / "shards") == contents(clean / "all")


def test_nor_do_they_enter_a_vocabulary(tmp_path, clean):
    bert_data("vocab", write(tmp_path / "a.wet", wet(DOCUMENTS)), "--output", tmp_path / "vocab", "--size", 600)
    assert contents(tmp_path / "vocab") == contents(clean / "vocab")


def test_a_layout_applies_inside_wrapped_documents(tmp_path, into):
    bert_data("encode", write(tmp_path / "a", wikiextractor(FEW)), *into, "--layout", "sentences")
    assert [len(document) for document in read_documents(tmp_path / "shards")] == [1 + (len(one) > 2) for one in FEW]


def test_marks_that_start_late_get_a_warning(tmp_path, into):
    path = write(tmp_path / "joined.txt", as_sentences(DOCUMENTS[:300]) + wikiextractor(DOCUMENTS[300:]))
    assert re.search("WARNING.*joined.txt has lines with </doc>", bert_data("encode", path, *into))


def test_what_our_programs_wrote_in_a_folder_is_not_text(tmp_path, clean, into):
    folder = write(tmp_path / "in" / "a.txt", TEXT).parent
    shutil.copytree(clean / "all", folder / "old shards")
    for name in ("logs/phase-1.txt", "metrics.jsonl", "status.json", "jobs/1.yaml", "tensorboard/phase-1/events"):
        write(folder / name, "Not for training.\n")
    assert "WARNING" not in bert_data("encode", folder, *into)
    assert contents(tmp_path / "shards") == contents(clean / "few")


def test_the_installed_quickstart_reads_only_the_text_and_resumes(tmp_path):
    share = tmp_path / "share"
    shutil.copytree(ROOT / "scripts", share / "scripts")
    config = (ROOT / "configs/bert-tiny.yaml").read_text()
    write(share / "configs/bert-tiny.yaml", re.sub(r"(?m)^([ -]*steps:) \d+", r"\1 2", config))
    folder = write(tmp_path / "texts" / "a.txt", as_sentences(DOCUMENTS[:60])).parent
    environment = {"BERT_BUILD_DIR": os.fspath(BUILD), "CUDA_VISIBLE_DEVICES": ""}
    shards = []
    for _ in range(2):
        run_command([share / "scripts/quickstart.sh", "."], environment=environment, cwd=folder)
        [run] = (folder / "runs").iterdir()
        shards.append(contents(run / "shards"))
    assert shards[0] == shards[1]
