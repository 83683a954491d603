"""The tagging and multi-label tasks against transformers, seqeval and scikit-learn."""

import itertools
import json
import random

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from jobs import PROGRAM, Job, run_command
from peer import first_pieces
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn
from test_other_models import ALL_FAMILIES, ROWS, SCHEDULE, assert_same_training, on_both_back_ends
from tiny_models import TOKENS, WORDS, load_whole, save_model, save_with_own_tokenizer, sentences, write_conll

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TOPICS = ["birds", "fish", "night"]


def named(labels):
    return {"id2label": dict(enumerate(labels)), "label2id": {label: number for number, label in enumerate(labels)}}


def job_on(tmp_path, task, data, **keys):
    config = {"task": task, "device": "cpu", "init_from": str(tmp_path / "start"), "sequence_length": 64}
    return Job(tmp_path, config | dict.fromkeys(["train_data", "eval_data"], str(data)) | keys)


def tags_from_transformers(folder, words):
    """With the folder's tokenizer just as it loads."""
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(
        words, is_split_into_words=True, padding=True, return_tensors="pt"
    )
    best = model(**inputs).logits.argmax(2)
    return [
        [model.config.id2label[best[row, at].item()] for at in first_pieces(inputs, row)] for row in range(len(words))
    ]


def tagging_job(tmp_path, family):
    model = save_with_own_tokenizer(tmp_path / "start", f"{family}ForTokenClassification", **named(TAGS))
    # The words with a dash have several pieces.
    words = [text.replace(" ", "-", 1).split() + ["owl"] for text in sentences(ROWS)]
    tags = [random.Random(row).choices(range(len(TAGS)), k=len(words[row])) for row in range(ROWS)]
    data = write_conll(tmp_path / "train.conll", words, [[TAGS[tag] for tag in row] for row in tags])
    # As in transformers' run_ner.py.
    spaced = {"add_prefix_space": True} if family == "Roberta" else {}
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "start", **spaced)
    inputs = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
    labels = torch.full_like(inputs["input_ids"], -100)
    for row in range(ROWS):
        labels[row, first_pieces(inputs, row)] = torch.tensor(tags[row])
    job = job_on(tmp_path, "token_classification", data, **SCHEDULE)
    job.words = words
    return job, model, lambda: model(**inputs, labels=labels).loss


@on_both_back_ends
@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_tagging_steps(tmp_path, launch, family):
    job, model, loss_of = tagging_job(tmp_path, family)
    assert_same_training(job, launch, model, loss_of)
    load_whole(f"{family}ForTokenClassification", job.output / "model")
    assert job.written("predictions.json") == tags_from_transformers(job.output / "model", job.words)


def multi_label_job(tmp_path, family, topics=TOPICS):
    keys = named(topics) | {"problem_type": "multi_label_classification"}
    keys |= {"classifier_pooling": "mean"} if family == "ModernBert" else {}
    model = save_with_own_tokenizer(tmp_path / "start", f"{family}ForSequenceClassification", **keys)
    texts = sentences(ROWS)
    flags = [[row >> bit & 1 for bit in range(len(topics))] for row in range(ROWS)]
    lists = [[topic for topic, flag in zip(topics, row, strict=True) if flag] for row in flags]
    lines = [json.dumps({"text": text, "labels": labels}) for text, labels in zip(texts, lists, strict=True)]
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    job = job_on(tmp_path, "multi_label", tmp_path / "rows.jsonl", **SCHEDULE)
    job.inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "start")(
        texts, padding=True, return_tensors="pt"
    )
    return job, model, lambda: model(**job.inputs, labels=torch.tensor(flags, dtype=torch.float64)).loss


@on_both_back_ends
@pytest.mark.parametrize(("family", "topics"), [*((family, TOPICS) for family in ALL_FAMILIES), ("Bert", ["alone"])])
def test_multi_label_steps(tmp_path, launch, family, topics):
    job, model, loss_of = multi_label_job(tmp_path, family, topics)
    assert_same_training(job, launch, model, loss_of)
    saved = load_whole(f"{family}ForSequenceClassification", job.output / "model")
    assert saved.config.problem_type == "multi_label_classification"
    chosen = (saved(**job.inputs).logits > 0).tolist()
    assert job.written("predictions.json") == [
        [topic for topic, on in zip(topics, row, strict=True) if on] for row in chosen
    ]


@pytest.mark.parametrize("threshold", [0.5, 0.3])
def test_multi_label_scores_are_scikit_learn_s(tmp_path, threshold):
    topics = list("abcdef")
    keys = named(topics) | {"problem_type": "multi_label_classification", "initializer_range": 0.2}
    model = save_model(tmp_path / "start", "BertForSequenceClassification", **keys).eval()
    texts, draws = sentences(200), random.Random(0)
    flags = [[int(topic != "f" and draws.random() < 0.4) for topic in topics] for _ in texts]  # one is never true
    rows = [["text", *topics], *([text, *row] for text, row in zip(texts, flags, strict=True))]
    (tmp_path / "rows.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    job = job_on(tmp_path, "multi_label", tmp_path / "rows.csv", epochs=0, threshold=threshold)
    job.run()

    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "start")(texts, padding=True, return_tensors="pt")
    chosen = (model(**inputs).logits.sigmoid() > threshold).int().tolist()
    assert len(set(map(tuple, chosen))) > 5
    results, quiet = job.written("results.json"), {"zero_division": 0}
    wanted = {f"f1_{mean}": sklearn.f1_score(flags, chosen, average=mean, **quiet) for mean in ("micro", "macro")}
    wanted["precision_micro"] = sklearn.precision_score(flags, chosen, average="micro")
    wanted["recall_micro"] = sklearn.recall_score(flags, chosen, average="micro")
    by_label = [[entry[name] for entry in results["labels"]] for name in ("precision", "recall", "f1", "total")]
    for ours, theirs in zip(by_label, sklearn.precision_recall_fscore_support(flags, chosen, **quiet), strict=True):
        assert ours == pytest.approx(theirs.tolist(), abs=1e-12)
    del results["labels"]
    assert results == pytest.approx(wanted | {"accuracy": sklearn.accuracy_score(flags, chosen)}, abs=1e-12)


def assert_seqeval_s_scores(results, truth, predicted):
    report = seqeval.classification_report(truth, predicted, output_dict=True, zero_division=0)
    names = {"precision": "precision", "recall": "recall", "f1": "f1-score", "total": "support"}
    wanted = {ours: report["micro avg"][theirs] for ours, theirs in names.items() if ours != "total"}
    for kind in (kind for kind in report if not kind.endswith(" avg") and kind != "_"):
        wanted |= {f"{kind}_{ours}": report[kind][theirs] for ours, theirs in names.items()}
    assert 0 < wanted["f1"] < 1
    assert results == pytest.approx(wanted | {"accuracy": seqeval.accuracy_score(truth, predicted)}, abs=1e-12)


def save_tagger_of_single_words(folder, tags):
    """Whatever their neighbours, it gives the first of WORDS the first tag, and so on."""
    model = save_model(folder, "BertForTokenClassification", **named(tags))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_(name.endswith("LayerNorm.weight"))
        for number in range(len(tags)):
            model.get_input_embeddings().weight[TOKENS.index(WORDS[number]), number] = 1
            model.classifier.weight[number, number] = 1
    model.save_pretrained(folder)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "tags",
    [TAGS, ["O", "B", "I"], ["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in ("PER", "work-of/art"))]],
    ids=["BIO", "bare", "BIOES"],
)
def test_entity_scores_are_seqeval_s(tmp_path, tags, seed):
    draws = random.Random(seed)
    predicted = [draws.choices(tags, k=draws.randint(1, 12)) for _ in range(300)]
    truth = [[tag if draws.random() < 0.6 else draws.choice(tags) for tag in row] for row in predicted]
    for side in (predicted, truth):  # so every ill-formed pair occurs
        assert len({pair for row in side for pair in itertools.pairwise(row)}) == len(tags) ** 2
    save_tagger_of_single_words(tmp_path / "start", tags)
    words = [[WORDS[tags.index(tag)] for tag in row] for row in predicted]
    job = job_on(tmp_path, "token_classification", write_conll(tmp_path / "a.conll", words, truth), epochs=0)
    job.run()
    assert job.written("predictions.json") == predicted
    assert_seqeval_s_scores(job.written("results.json"), truth, predicted)


def test_a_long_sentence_is_tagged_in_windows(tmp_path):
    save_model(tmp_path / "start", "BertForTokenClassification", initializer_range=0.2, **named(TAGS))
    words = random.Random(0).choices(WORDS, k=21)
    data = write_conll(tmp_path / "a.conll", [words, words[:3]], [["O"] * 21, ["O"] * 3])
    job = job_on(tmp_path, "token_classification", data, epochs=0, sequence_length=10)
    assert "1 sentence of eval_data exceeded sequence_length" in job.run()
    # Windows of 8 words start at every fourth, and each tags its middle.
    windows = tags_from_transformers(tmp_path / "start", [*(words[at : at + 8] for at in range(0, 17, 4)), words[:3]])
    joined = windows[0][:6] + windows[1][2:6] + windows[2][2:6] + windows[3][2:6] + windows[4][2:]
    assert job.written("predictions.json") == [joined, windows[5]]


NEWS = """\
Angela/B-PER Merkel/I-PER met/O Emmanuel/B-PER Macron/I-PER in/O Aix-la-Chapelle/B-LOC on/O Tuesday/O ./O
The/O European/B-ORG Central/I-ORG Bank/I-ORG in/O Frankfurt/B-LOC raised/O rates/O by/O 0.25/O %/O ./O
Pelé/B-PER scored/O twice/O for/O Brazil/B-LOC in/O the/O 1958/O World/B-MISC Cup/I-MISC final/O ./O
"/O We/O do/O n't/O know/O ,/O "/O a/O German/B-MISC spokesman/O for/O Volkswagen/B-ORG said/O ./O
MARIE/B-PER CURIE/I-PER WAS/O BORN/O IN/O WARSAW/B-LOC
Flights/O from/O São/B-LOC Paulo/I-LOC to/O 東京/B-LOC resume/O (/O U.N./B-ORG )/O
"""


def test_a_public_tagger_gives_the_tags_that_it_gives_in_transformers(tmp_path):
    folder = snapshot_download(
        "dslim/bert-base-NER", allow_patterns=["*.json", "vocab.txt", "model.safetensors"], ignore_patterns="onnx/*"
    )
    pairs = [[item.split("/") for item in line.split()] for line in NEWS.splitlines()]
    words, truth = ([[pair[side] for pair in row] for row in pairs] for side in (0, 1))
    data = write_conll(tmp_path / "news.conll", words, truth)
    job = job_on(tmp_path, "token_classification", data, epochs=0, init_from=folder)
    job.run()
    predicted = tags_from_transformers(folder, words)
    assert job.written("predictions.json") == predicted
    assert_seqeval_s_scores(job.written("results.json"), truth, predicted)
    assert "B-PER" in run_command([PROGRAM.with_name("bert_model"), "info", folder])
