"""What we write works in transformers as people use it: for each head, family and kind of vocabulary."""

import json
import shutil

import pytest
import sentencepiece
import torch
import transformers
from jobs import PROGRAM, Job, run_command
from texts import as_sentences, bert_data, make_documents, tokenize
from tiny_models import load_whole, write_squad

POSITIONS = 40
DOCUMENTS = make_documents(30)
SENTENCES = [sentence for document in DOCUMENTS for sentence in document]
# They differ in length, so that a batch is padded. The last is too long for the model.
TEXTS = [" ".join(sentence.split()[: 1 + i % 3]) for i, sentence in enumerate(SENTENCES[:5])]
TEXTS += ["Zorp [E1] 東", " ".join(SENTENCES[:12])]
PAIRS = list(zip(TEXTS[:-1], TEXTS[-2::-1], strict=True))
USUAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
RENAMED = {"cls_token": "<s>", "pad_token": "<p>", "sep_token": "</s>", "unk_token": "<u>", "mask_token": "<mask>"}


class Vocabularies:
    """Each public method writes one kind into `folder`, and returns what to give as the tokenizer if not the folder."""

    def __init__(self, trained, folder):
        self.trained, self.folder = trained, folder
        folder.mkdir()

    def _write(self, name, value):
        (self.folder / name).write_text(json.dumps(value))

    def _plain(self, first, last=(), source="uncased"):
        pieces = [token for token in (self.trained / source / "vocab.txt").read_text().split() if token not in USUAL]
        (self.folder / "vocab.txt").write_text("\n".join([*first, *pieces, *last]) + "\n")
        return self.folder / "vocab.txt"

    def _json(self, source, **stages):
        backend = transformers.AutoTokenizer.from_pretrained(self.trained / source).backend_tokenizer
        self._write("tokenizer.json", json.loads(backend.to_str()) | stages)

    def bare(self):
        return self._plain(USUAL)

    def cased(self):
        return self._plain(USUAL, source="cased")

    def pad_last(self):
        return self._plain([], USUAL[::-1])

    def no_pad(self):
        return self._plain(USUAL[1:])

    def stale_settings(self):
        self._plain(USUAL[1:])
        self._write("tokenizer_config.json", {"model_max_length": 10**30, "padding_side": "left"})
        self._write("special_tokens_map.json", {"pad_token": "[PAD]", "mask_token": "<mask>"})

    def renamed_specials(self):
        self._plain(RENAMED.values())
        self._write("tokenizer_config.json", RENAMED | {"model_max_length": 512})

    def added_tokens(self):
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.trained / "uncased")
        tokenizer.add_tokens(["zorp"])
        tokenizer.add_special_tokens({"extra_special_tokens": ["[E1]"]})
        tokenizer.save_pretrained(self.folder)

    def special_without_an_id(self):
        self._plain(USUAL[1:])
        self._write("tokenizer_config.json", {"additional_special_tokens": ["[E1]"]})

    def sentencepiece(self):
        shutil.copy(self.trained / "sentencepiece" / "spiece.model", self.folder)
        self._write("tokenizer_config.json", {"model_max_length": 512})

    def sentencepiece_without_specials(self):
        return self.trained / "own.model"

    def json_alone(self):
        self._json("cased")

    def json_without_a_template(self):
        self._json("uncased", pre_tokenizer={"type": "WhitespaceSplit"}, post_processor=None)

    def json_with_three_types(self):
        def special(name, type_id):
            return {"SpecialToken": {"id": name, "type_id": type_id}}

        single = [special("[CLS]", 0), {"Sequence": {"id": "A", "type_id": 0}}, special("[SEP]", 0)]
        pair = [*single, {"Sequence": {"id": "B", "type_id": 1}}, special("[SEP]", 2)]
        names = {name: {"id": name, "ids": [USUAL.index(name)], "tokens": [name]} for name in ("[CLS]", "[SEP]")}
        template = {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": names}
        self._json("uncased", post_processor=template)

    def unigram_with_stale_case(self):
        self._json("sentencepiece", normalizer=None)
        self._write("tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": True})


KINDS = [name for name in vars(Vocabularies) if not name.startswith("_")]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    corpus = folder / "corpus.txt"
    corpus.write_text(as_sentences(DOCUMENTS))
    for name, flags in {"uncased": [], "cased": ["--cased"], "sentencepiece": ["--type", "sentencepiece"]}.items():
        bert_data("vocab", corpus, "--output", folder / name, "--size", 300, *flags)
    sentencepiece.SentencePieceTrainer.train(
        input=corpus, model_prefix=folder / "own", vocab_size=200, minloglevel=2, num_threads=1
    )
    return folder


def export(job, data, class_name):
    """The weights do not move, so the one step's loss is that of the exported model."""
    job.config |= {"train_data": str(data), "eval_data": str(data), "sequence_length": POSITIONS}
    job.config |= {"steps": 1, "learning_rate": 0}
    job.run()
    return job.output / "model", load_whole(class_name, job.output / "model")


def write_rows(job, rows):
    (job.folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    job.config |= {"task": "classification", "global_batch_size": len(rows)}
    return job.folder / "rows.jsonl"


def fill_mask(job, family, trained):
    shards = job.folder / "shards"
    bert_data("encode", trained / "corpus.txt", "--tokenizer", job.config["tokenizer"], "--output", shards)
    phase = {"train_data": str(shards), "sequence_length": POSITIONS, "global_batch_size": 4, "sentence_task": "none"}
    job.config["phases"] = [phase | {"steps": 1, "learning_rate": 0.01}]
    job.run()
    folder = job.checkpoint(1, 1)
    load_whole(family + ("ForMaskedLM" if family == "ModernBert" else "ForPreTraining"), folder)
    pipeline = transformers.pipeline("fill-mask", str(folder))
    texts = [f"{pipeline.tokenizer.mask_token} {text}" for text in TEXTS]
    guesses = pipeline(texts, batch_size=len(texts), tokenizer_kwargs={"truncation": True})[0]
    printed = run_command([PROGRAM.with_name("bert_model"), "fill-mask", folder, texts[0], "device=cpu", "--json"])
    ours = json.loads(printed)[0]
    assert [guess["token"] for guess in guesses] == [guess["token"] for guess in ours]
    assert [guess["score"] for guess in guesses] == pytest.approx([guess["score"] for guess in ours], rel=1e-4)
    return folder


def classification(job, family, _):
    labels = [["cat", "dog", "owl"][i % 3] for i in range(len(PAIRS))]
    rows = [{"sentence1": a, "sentence2": b, "label": label} for (a, b), label in zip(PAIRS, labels, strict=True)]
    folder, model = export(job, write_rows(job, rows), f"{family}ForSequenceClassification")
    assert model.config.problem_type == "single_label_classification"
    pipeline = transformers.pipeline("text-classification", str(folder), top_k=None)
    results = pipeline([{"text": a, "text_pair": b} for a, b in PAIRS], batch_size=len(PAIRS), truncation=True)
    assert [result[0]["label"] for result in results] == job.written("predictions.json")
    chances = [{row["label"]: row["score"] for row in rows}[label] for rows, label in zip(results, labels, strict=True)]
    assert -torch.tensor(chances).log().mean().item() == pytest.approx(job.steps()[0]["loss"], rel=1e-4)
    return folder


def regression(job, family, _):
    rows = [{"sentence": text, "label": 0.5 + 0.7 * i} for i, text in enumerate(TEXTS)]
    folder, _ = export(job, write_rows(job, rows), f"{family}ForSequenceClassification")
    results = transformers.pipeline("text-classification", str(folder))(TEXTS, batch_size=len(TEXTS), truncation=True)
    assert [result["score"] for result in results] == pytest.approx(job.written("predictions.json"), abs=1e-4)
    return folder


def question_answering(job, family, _):
    """transformers 5 has no pipeline for it."""
    questions = [(question, context, 0, context.split()[0]) for question, context in PAIRS]
    job.config |= {"task": "squad", "global_batch_size": len(PAIRS)}
    folder, model = export(job, write_squad(job.folder / "squad.json", questions), f"{family}ForQuestionAnswering")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer([*PAIRS, (TEXTS[0], TEXTS[-1])], padding=True, truncation="only_second", return_tensors="pt")
    output = model(**batch)
    losses = []
    for row, (_, _, _, answer) in enumerate(questions):
        for logits, letter in ((output.start_logits, 0), (output.end_logits, len(answer) - 1)):
            scores = logits[row][batch["attention_mask"][row] == 1].log_softmax(0)
            losses.append(-scores[batch.char_to_token(row, letter, 1)].item())
    assert sum(losses) / len(losses) == pytest.approx(job.steps()[0]["loss"], rel=1e-4)
    return folder


HEADS = [fill_mask, classification, regression, question_answering]
# Each vocabulary meets each head, and in turn each family. The last item is the model's type_vocab_size.
CASES = [
    (kind, head, ["Bert", "Albert"][(i + j) % 2], 2) for i, kind in enumerate(KINDS) for j, head in enumerate(HEADS)
]
CASES += [("bare", classification, "Bert", 1), ("sentencepiece", question_answering, "Albert", 1)]
CASES += [(kind, HEADS[i % len(HEADS)], "ModernBert", None) for i, kind in enumerate(KINDS)]


@pytest.mark.parametrize(("kind", "head", "family", "types"), CASES)
def test_what_we_write_works_in_transformers(tmp_path, trained, kind, head, family, types):
    given = getattr(Vocabularies(trained, tmp_path / "given"), kind)() or tmp_path / "given"
    model = {"model_type": family.lower(), "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model |= {"intermediate_size": 16, "max_position_embeddings": POSITIONS}
    model |= {"initializer_range": 0.3, "classifier_dropout": 0} | ({"embedding_size": 8} if family == "Albert" else {})
    if family != "ModernBert":
        model |= {"type_vocab_size": types, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    job = Job(tmp_path, {"device": "cpu", "threads": 1, "self_check": False, "tokenizer": str(given), "model": model})
    folder = head(job, family, trained)

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    config = transformers.AutoConfig.from_pretrained(folder)
    ids = tokenizer(TEXTS, add_special_tokens=False)["input_ids"]
    assert ids == tokenize(tmp_path, TEXTS, "--tokenizer", given) == tokenize(tmp_path, TEXTS, "--tokenizer", folder)
    assert len(ids[-1]) > POSITIONS == tokenizer.model_max_length and len(tokenizer) == config.vocab_size
    has_pad = kind not in {"no_pad", "stale_settings", "special_without_an_id"}
    assert config.pad_token_id == (tokenizer.pad_token_id if has_pad else None)
    if family != "Bert":
        assert (config.bos_token_id, config.eos_token_id) == (tokenizer.cls_token_id, tokenizer.sep_token_id)
