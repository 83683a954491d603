"""The files beside a vocabulary: each setting is followed as transformers follows it, or refused by name."""

import json
import shutil

import pytest
import sentencepiece
from jobs import PROGRAM, Job, run_command
from texts import SCRIPTS, as_sentences, bert_data, make_documents, refusal, tokenize
from tiny_models import TOKENS, save_model
from transformers import AutoTokenizer

LINES = [*SCRIPTS[:5], "she said ``wait''", "the[E1] owl [e1] [E2]s <Tag> <tag> [unused1]"]
SIZE = len(TOKENS) + 3


def write_files(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, value in files.items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    return folder


def assert_same_ids(folder, scratch):
    """Returns all that bert_data printed."""
    expected = AutoTokenizer.from_pretrained(folder)(LINES, add_special_tokens=False)["input_ids"]
    assert tokenize(scratch, LINES, "--tokenizer", folder) == expected
    return bert_data("tokenize", "--tokenizer", folder, scratch / "lines.txt")


@pytest.fixture
def plain(tmp_path):
    folder = write_files(tmp_path / "plain", config={"model_type": "bert"})
    (folder / "vocab.txt").write_text("\n".join([*TOKENS, "[E1]", "[E2]", "[unused1]"]))
    return folder


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    path.write_text(as_sentences(make_documents(30) + [SCRIPTS[:5]] * 2))
    return path


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory, corpus):
    """Each kind's cased tokenizer.json, as transformers saves it."""
    files = {}
    for kind in ("wordpiece", "sentencepiece"):
        folder = tmp_path_factory.mktemp(kind)
        bert_data("vocab", corpus, "--output", folder, "--size", 500, "--type", kind, "--cased")
        files[kind] = json.loads(AutoTokenizer.from_pretrained(folder).backend_tokenizer.to_str())
    return files


def added_token(content, normalized=False):
    return {"content": content, "normalized": normalized, "lstrip": False, "rstrip": False, "single_word": False}


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config": {"additional_special_tokens": ["[E1]", "[unused1]"]}},
        {"tokenizer_config": {"extra_special_tokens": ["[E1]", "[E2]"]}},
        {"tokenizer_config": {"extra_special_tokens": {"entity_token": "[E1]"}}},
        {"tokenizer_config": {"entity_token": "[E1]", "bos_token": "[E2]", "add_bos_token": False}},
        {"tokenizer_config": {"additional_special_tokens": [added_token("[E1]", True) | {"__type": "AddedToken"}]}},
        {"tokenizer_config": {"additional_special_tokens": ["<Tag>", "[E1]", "<tag>"], "eos_token": "<Tag>"}},
        {"special_tokens_map": {"additional_special_tokens": ["[E1]", "<Tag>"]}},
        {
            "special_tokens_map": {"extra_special_tokens": ["[E1]"]},
            "tokenizer_config": {"extra_special_tokens": ["[E2]"]},
        },
        {"special_tokens_map": {"mask_token": added_token("[E1]")}, "tokenizer_config": {"mask_token": "[E2]"}},
        {"tokenizer_config": {"additional_special_tokens": ["[E1]", "<Tag>"]}, "added_tokens": {"<Tag>": SIZE}},
        {
            "tokenizer_config": {"added_tokens_decoder": {SIZE - 3: added_token("[E1]") | {"special": True}}},
            "special_tokens_map": {"additional_special_tokens": ["[E2]"]},
        },
    ],
)
def test_special_tokens_count_in_every_file(tmp_path, corpus, plain, files):
    assert "WARNING" not in assert_same_ids(write_files(plain, **files), tmp_path)
    ours = tokenize(tmp_path, LINES, "--tokenizer", plain)
    assert SIZE - 3 in ours[-1]
    bert_data("encode", corpus, "--tokenizer", plain, "--output", tmp_path / "shards")
    assert_same_ids(tmp_path / "shards" / "tokenizer", tmp_path)
    assert tokenize(tmp_path, LINES, "--tokenizer", tmp_path / "shards" / "tokenizer") == ours


def test_a_special_token_with_no_row_is_left_out_with_a_warning(tmp_path):
    save_model(tmp_path, "BertForMaskedLM", num_hidden_layers=1)
    command = [PROGRAM.with_name("bert_model"), "fill-mask", tmp_path, "the <Tag> [MASK]", "device=cpu"]
    before = run_command(command)
    write_files(tmp_path, tokenizer_config={"additional_special_tokens": ["<Tag>"]})
    warning, after = run_command(command).split("\n", 1)
    assert "no rows for" in warning and "<Tag>" in warning and after == before


def test_naming_a_special_token_does_not_end_a_run(job):
    job.config["tokenizer"] = str(shutil.copy(job.config["tokenizer"], job.folder))
    job.run("--stop-after", 1)
    write_files(job.folder, tokenizer_config={"additional_special_tokens": ["<Tag>"]})
    assert "resuming from" in job.run("--stop-after", 1)


@pytest.mark.parametrize("name", ["PreTrainedTokenizerFast", "TokenizersBackend"])
@pytest.mark.parametrize(
    ("kind", "stages"), [("wordpiece", {}), ("sentencepiece", {}), ("sentencepiece", {"normalizer": {"type": "NFKD"}})]
)
def test_the_plain_class_ignores_stale_settings(tmp_path, pipelines, name, kind, stages):
    stale = {"do_lower_case": True, "strip_accents": True, "keep_accents": False, "tokenize_chinese_chars": False}
    folder = write_files(
        tmp_path / "given", tokenizer=pipelines[kind] | stages, tokenizer_config=stale | {"tokenizer_class": name}
    )
    assert "WARNING" not in assert_same_ids(folder, tmp_path)


@pytest.mark.parametrize("name", ["BertTokenizer", "BertTokenizerFast", "DistilBertTokenizer"])
def test_berts_class_runs_berts_steps_and_says_so(tmp_path, pipelines, name):
    folder = write_files(tmp_path / "given", tokenizer=pipelines["wordpiece"])
    write_files(folder, tokenizer_config={"tokenizer_class": name, "do_lower_case": False})
    assert "WARNING" not in assert_same_ids(folder, tmp_path)
    short_words = pipelines["wordpiece"]["model"] | {"max_input_chars_per_word": 3}
    for stages in ({"pre_tokenizer": {"type": "WhitespaceSplit"}}, {"model": short_words}):
        write_files(folder, tokenizer=pipelines["wordpiece"] | stages)
        assert "has other steps than BERT's" in assert_same_ids(folder, tmp_path)


@pytest.mark.parametrize(
    ("kind", "config", "words"),
    [
        ("wordpiece", {"tokenizer_class": "BertTokenizer"}, "transformers would leave it lower-cased"),
        ("wordpiece", {"tokenizer_class": "AlbertTokenizer"}, "is run as the WordPiece tokenizer that it is"),
        ("sentencepiece", {"tokenizer_class": "BertTokenizer"}, "is run as the SentencePiece tokenizer that it is"),
        ("wordpiece", {"do_basic_tokenize": False}, "without the do_basic_tokenize"),
        ("wordpiece", {"never_split": ["km/h"]}, "without the never_split"),
        ("wordpiece", {"never_split": ["[MASK]"], "do_basic_tokenize": True}, None),
    ],
)
def test_a_setting_that_is_not_followed_is_warned_of(tmp_path, pipelines, kind, config, words):
    folder = write_files(tmp_path / "given", tokenizer=pipelines[kind])
    alone = tokenize(tmp_path, LINES, "--tokenizer", folder)
    assert tokenize(tmp_path, LINES, "--tokenizer", write_files(folder, tokenizer_config=config)) == alone
    printed = bert_data("tokenize", "--tokenizer", folder, tmp_path / "lines.txt")
    assert words in printed if words else "WARNING" not in printed


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"tokenizer_config": {"word_tokenizer_type": "mecab"}}, "tokenizer_class is BertJapaneseTokenizer"),
        ({"config": {"tokenizer_class": "BertJapaneseTokenizer"}}, "tokenizer_class is BertJapaneseTokenizer"),
        ({"tokenizer_config": {"tokenizer_class": "RoFormerTokenizer"}}, "tokenizer_class is RoFormerTokenizer"),
        ({"tokenizer_config": {"tokenizer_class": "MPNetTokenizer"}}, "tokenizer_class is MPNetTokenizer"),
        ({"tokenizer_config": {"split_special_tokens": True}}, "split_special_tokens"),
        ({"added_tokens": {"<Tag>": SIZE - 1}}, f"give the id {SIZE - 1} to both '[unused1]' and '<Tag>'"),
        ({"added_tokens": {"<Tag>": SIZE + 1}}, f"leave the id {SIZE} out"),
        ({"tokenizer_config": {"added_tokens_decoder": {"[" * 200_000: added_token("a")}}}, "is not an id"),
        ({"tokenizer_config": {"additional_special_tokens": [1]}}, "a value of the wrong kind"),
    ],
)
def test_what_is_not_run_is_refused_by_name(corpus, plain, files, words):
    assert words in refusal("tokenize", "--tokenizer", write_files(plain, **files), corpus)


def test_a_class_that_is_not_run_still_trains_on_shards_and_is_kept(job, plain):
    write_files(plain, config={"tokenizer_class": "BertJapaneseTokenizer"})
    job.run("--stop-after", 1, f"tokenizer={plain}")
    saved = json.loads((job.checkpoint(1, 1) / "tokenizer_config.json").read_text())
    assert saved["tokenizer_class"] == "BertJapaneseTokenizer"


def test_a_template_with_the_wrong_ids_is_refused(tmp_path, corpus, pipelines):
    template = {"type": "BertProcessing", "cls": ["[CLS]", 101], "sep": ["[SEP]", 102]}
    folder = write_files(tmp_path / "given", tokenizer=pipelines["wordpiece"] | {"post_processor": template})
    assert "a token that is not at its id" in refusal("tokenize", "--tokenizer", folder, corpus)


def test_albert_without_its_word_prefix_is_refused(tmp_path, corpus, pipelines):
    config = {"tokenizer_class": "AlbertTokenizer", "add_prefix_space": False}
    folder = write_files(tmp_path / "given", tokenizer=pipelines["sentencepiece"], tokenizer_config=config)
    assert "add_prefix_space is false" in refusal("tokenize", "--tokenizer", folder, corpus)


def train_sentencepiece(folder, corpus, **options):
    sentencepiece.SentencePieceTrainer.train(
        input=corpus, model_prefix=folder / "own", vocab_size=500, hard_vocab_limit=False, minloglevel=2, **options
    )
    return folder / "own.model"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model_type": "bpe"}, "a SentencePiece BPE model"),
        ({"model_type": "word"}, "a SentencePiece word model"),
        ({"model_type": "char"}, "a SentencePiece char model"),
        ({"byte_fallback": True}, "byte_fallback is true"),
        ({"split_by_whitespace": False}, "split_by_whitespace is false"),
        ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix is true"),
        ({"add_dummy_prefix": False}, "add_dummy_prefix is false"),
        ({"remove_extra_whitespaces": False}, "remove_extra_whitespaces is false"),
    ],
)
def test_another_kind_of_sentencepiece_model_is_refused_by_name(tmp_path, corpus, options, words):
    assert words in refusal("tokenize", "--tokenizer", train_sentencepiece(tmp_path, corpus, **options), corpus)


def test_a_checkpoint_does_not_turn_a_bpe_model_into_unigram(tmp_path, corpus):
    job = Job(tmp_path)
    printed = job.run("--stop-after", 1, f"tokenizer={train_sentencepiece(tmp_path, corpus, model_type='bpe')}")
    assert "without a tokenizer.json, so transformers may not give its ids" in printed
    assert "a SentencePiece BPE model" in refusal("tokenize", "--tokenizer", job.checkpoint(1, 1), corpus)
