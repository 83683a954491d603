"""SQuAD files in the shapes and languages in which they are found."""

import json

import pytest
from jobs import Job, warnings

# The context, the answer that is learned, and the one that is scored.
ENGLISH = [("the red fox ran home", "red fox", "red fox"), ("at dawn an owl sang", "owl", "owl")]
KOREAN = [
    ("배는 아침 여섯 시에 간다", "여섯 시에", "여섯 시"),
    ("장은 북쪽 항구에서 선다", "항구에서", "북쪽 항구"),
    ("다리는 나무 다리다", "나무", "나무"),
    ("노래 《푸른 물결》 이다", "푸른 물결", "《푸른 물결》"),
]
CHINESE = [
    ("船早上六点出发", "六点", "早上六点"),
    ("集市在北边的港口", "港口", "北边的港口"),
    ("桥是木头做的", "木头", "木头"),
    ("歌叫《蓝色波浪》", "蓝色波浪", "《蓝色波浪》"),
]


def flat(items, answer=1):
    return [
        {"id": f"q{i}", "context": item[0], "question": "?", "weight": float("nan")}
        | {"answers": {"text": [item[answer]], "answer_start": [item[0].index(item[answer])]}}
        for i, item in enumerate(items)
    ]


def nested(items, answer=1, version="1.1", **replaced):
    paragraphs = []
    for i, item in enumerate(items):
        answers = [{"text": item[answer], "answer_start": item[0].index(item[answer])}]
        question = {"id": f"q{i}", "question": "?", "answers": answers} | replaced
        paragraphs.append({"context": item[0], "qas": [{k: v for k, v in question.items() if v is not None}]})
    return {"version": version, "data": [{"paragraphs": paragraphs}]}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return str(path)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model that knows all the answers by heart."""
    folder = tmp_path_factory.mktemp("trained")
    items = ENGLISH + KOREAN + CHINESE
    letters = sorted({letter for item in items for letter in item[0]} - {" "})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "?", *letters, *(f"##{letter}" for letter in letters)]
    write(folder / "vocab.txt", "\n".join(tokens))
    write(folder / "tokenizer_config.json", {"do_lower_case": False})
    model = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    config = {"task": "squad", "device": "cpu", "threads": 1, "self_check": False, "sequence_length": 32}
    config |= {"tokenizer": str(folder), "model": model | {"hidden_dropout_prob": 0}, "optimizer": {"name": "adamw"}}
    config |= {"train_data": write(folder / "train.jsonl", lines(flat(items))), "global_batch_size": 10}
    job = Job(folder, config | {"steps": 150, "learning_rate": 3e-3})
    assert not warnings(job.run())
    return job


def scoring(trained, folder, content):
    config = {key: trained.config[key] for key in ("task", "device", "threads", "self_check", "sequence_length")}
    config |= {"init_from": str(trained.output / "model"), "epochs": 0}
    return Job(folder, config | {"eval_data": write(folder / "dev.json", content)})


PERFECT = {"exact_match": 100, "f1": 100}


@pytest.mark.parametrize(
    ("content", "results"),
    [
        (nested(ENGLISH), PERFECT),
        (lines(flat(ENGLISH)), PERFECT),
        (flat(ENGLISH), PERFECT),
        ({"data": flat(ENGLISH)}, PERFECT),
        (nested(ENGLISH)["data"][0]["paragraphs"], PERFECT),
        (lines(nested(ENGLISH)["data"]), PERFECT),
        (nested(ENGLISH, answers=None), {}),
        (nested(ENGLISH, answers=[]), {}),
        (nested(ENGLISH, answers=[{"text": "", "answer_start": -1}]), {}),
        (lines(record | {"answers": {"text": [], "answer_start": []}} for record in flat(ENGLISH)), {}),
    ],
    ids=range(10),
)
def test_every_shape_gives_the_same_predictions(tmp_path, trained, content, results):
    job = scoring(trained, tmp_path, content)
    log = job.run()
    assert job.written("predictions.json") == {"q0": "red fox", "q1": "owl"} and job.written("results.json") == results
    assert ("rules of SQuAD 1.1's script" if results else "predictions and no scores") in log and not warnings(log)


def test_only_questions_with_answers_are_scored(tmp_path, trained):
    job = scoring(trained, tmp_path, lines([flat(ENGLISH)[0], flat(ENGLISH)[1] | {"answers": None}]))
    assert "only 1 of 2 questions have 'answers'" in job.run()
    assert job.written("results.json") == PERFECT and len(job.written("predictions.json")) == 2


def test_unanswerable_questions_are_told_from_withheld_answers(tmp_path, trained):
    job = scoring(trained, tmp_path, nested(ENGLISH, answers=[], is_impossible=True))
    job.run()
    assert job.written("results.json")["NoAns_total"] == 2
    job = scoring(trained, tmp_path, nested(ENGLISH, answers=None))
    job.run("unanswerable=true", "null_threshold=-1000")
    assert job.written("predictions.json") == {"q0": "", "q1": ""}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (nested(ENGLISH, answers=[]), "the question 'q0' has no answers to learn from"),
        (lines(flat(ENGLISH)) + '{"id": ', "train.json line 3: it is not valid JSON"),
        (lines([flat(ENGLISH)[0] | {"answers": {"text": ["a"], "answer_start": []}}]), "line 1: answers needs"),
    ],
    ids=range(3),
)
def test_unusable_training_files_are_named(tmp_path, trained, content, message):
    assert message in Job(tmp_path, trained.config).error(f"train_data={write(tmp_path / 'train.json', content)}")


@pytest.mark.parametrize(
    ("content", "f1", "scorer"),
    [
        (nested(KOREAN, 2, "KorQuAD_v1.0_dev"), 83.929, "KorQuAD 1.0"),
        (lines(flat(KOREAN, 2)), 83.929, "KorQuAD 1.0"),
        (nested(CHINESE, 2, "v1.0"), 80.952, "CMRC 2018"),
    ],
    ids=range(3),
)
def test_korean_and_chinese_are_scored_by_their_own_scripts(tmp_path, trained, content, f1, scorer):
    job = scoring(trained, tmp_path, content)
    log = job.run()
    assert f"rules of {scorer}'s script" in log and not warnings(log)
    wanted = {"exact_match": 50, "f1": pytest.approx(f1, abs=5e-4), "scorer": scorer, "comparable": True}
    assert job.written("results.json") == wanted


def test_the_user_can_choose_the_scorer(tmp_path, trained):
    job = scoring(trained, tmp_path, nested(KOREAN, 2))
    job.run("scorer=squad")
    assert job.written("results.json") == {"exact_match": 25, "f1": 37.5, "scorer": "SQuAD 1.1", "comparable": False}


@pytest.mark.parametrize(
    ("items", "language"),
    [
        ([("東京都内の港から出発する", "港")], "Japanese"),
        ([("เรือออกจากท่าตอนเช้า", "ท่า")], "Thai"),
        (ENGLISH + CHINESE, "Chinese"),
    ],
)
def test_other_languages_are_marked_as_not_comparable(tmp_path, trained, items, language):
    job = scoring(trained, tmp_path, nested(items))
    assert any("not comparable" in line and f"are in {language}" in line for line in warnings(job.run()))
    assert job.written("results.json")["comparable"] is False


@pytest.mark.parametrize(
    ("items", "setting", "message"),
    [
        ([("zzz qqq", "zzz")], "seed=1", "66.7% of the tokens of train_data are [UNK]"),
        (ENGLISH, "max_answer_length=3", "1 of 2 questions of eval_data have only answers of over 3 tokens"),
        (ENGLISH, "sequence_length=8", "answers of train_data lie whole in no window"),
    ],
)
def test_losses_are_told_in_a_dry_run(tmp_path, trained, items, setting, message):
    data = write(tmp_path / "train.json", nested(items))
    job = Job(tmp_path, trained.config | {"train_data": data, "eval_data": data})
    assert any(message in line for line in warnings(job.run(setting, "--dry-run")))
