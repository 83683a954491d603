"""bert_data's warnings where a tokenizer's rules merge or lose much of the text."""

import random
import re

import pytest
from texts import as_sentences, bert_data, make_documents, read_documents, refusal, tokenize

MARKED = {
    "hindi": "मैं फूल और फल लेकर घर आया।\nकल बाज़ार में कुल दस दुकानें खुली थीं।\n",
    "thai": "ป้า เดิน เข้า ป่า ตอน เช้า\nป่า นี้ ดู ดี มาก\n",
    "vietnamese": "Bà bán cá ở chợ mỗi buổi sáng.\nMẹ tôi đã mua một quả dừa.\n",
}
PLAIN = {
    "english": "The café was shut.\nWe walked on to the harbour.\n",
    "french": "L'élève a préféré le thé à côté de la forêt, où il était déjà allé.\nÇa a été un bel été.\n",
    "german": "Über die Brücke fährt ein grüner Güterzug.\nDie Bären mögen süße Äpfel.\n",
    "chinese": "今天天气很好我们去公园散步然后回家吃饭" * 9 + "。\n你好。\n",
}


def warnings_of(*arguments, **options):
    return "\n".join(re.findall("WARNING.*", bert_data(*arguments, **options)))


def convert(folder, text, *flags, size=300, ranks=None):
    """The warnings of vocab and of encode."""
    path = folder / "text.txt"
    path.write_text(text)
    return (
        warnings_of("vocab", path, "--output", folder / "vocab", "--size", size, "--overwrite", *flags),
        warnings_of(
            "encode", path, "--tokenizer", folder / "vocab", "--output", folder / "shards", "--overwrite", ranks=ranks
        ),
    )


@pytest.mark.parametrize("kind", ["wordpiece", "sentencepiece"])
@pytest.mark.parametrize("language", MARKED)
def test_stripped_vowel_signs_get_a_warning_with_the_cure(tmp_path, language, kind):
    text = MARKED[language] + "\n" + MARKED[language]
    assert all("--keep-accents" in printed for printed in convert(tmp_path, text, "--type", kind))
    assert not any("accents" in printed for printed in convert(tmp_path, text, "--type", kind, "--keep-accents"))


def test_the_cure_parts_the_words_and_the_default_rules_stay(tmp_path):
    pairs = ["कुल", "कल", "ป้า", "ป่า", "bà", "bá"]
    for flags, different in (([], 3), (["--keep-accents"], 6)):
        convert(tmp_path, "\n".join([*MARKED.values(), *pairs]), *flags)
        assert len(set(map(tuple, tokenize(tmp_path, pairs, "--tokenizer", tmp_path / "vocab")))) == different


@pytest.mark.parametrize("language", PLAIN)
def test_ordinary_prose_gets_none(tmp_path, language):
    for printed in convert(tmp_path, PLAIN[language] + "\n" + PLAIN[language]):
        assert "accents" not in printed and "lost" not in printed


def proteins(lengths):
    rng = random.Random(0)
    return "".join("".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=length)) + "\n" for length in lengths)


@pytest.mark.parametrize("ranks", [None, 2])
def test_long_words_are_named_as_the_cause(tmp_path, ranks):
    for printed in convert(tmp_path, proteins([100] * 10 + [101, 499] * 15), "--cased", ranks=ranks):
        assert re.search("90% of the text is lost.* over 100 letters.*spaces.*--type sentencepiece", printed)
        assert "duplicates" not in printed and "of the tokens are [UNK]" not in printed
    assert read_documents(tmp_path / "shards").count([[1]]) == 30


def test_nor_are_sentences_that_differ_only_in_long_words_duplicates(tmp_path):
    printed = convert(tmp_path, proteins([150] * 40).replace("\n", " binds zinc\n"))[1]
    assert "over 100 letters" in printed and "duplicates" not in printed


def test_a_text_of_only_long_words_needs_the_cure(tmp_path):
    text = proteins([150] * 40)
    assert not any("lost" in printed for printed in convert(tmp_path, text, "--type", "sentencepiece"))
    message = refusal("vocab", tmp_path / "text.txt", "--output", tmp_path / "long", "--size", 300)
    assert re.search("100% of the text is lost.* over 100 letters.*--type sentencepiece", message)


def test_the_share_in_a_large_input_is_estimated(tmp_path):
    prose = as_sentences(make_documents(4))
    letters = len("".join(prose.split()))
    for printed in convert(tmp_path, (prose + proteins([letters // 3])) * 3000):
        assert int(re.search(r"(\d+)% of the text is lost", printed)[1]) == pytest.approx(25, abs=1)


def test_a_vocabulary_learns_from_words_of_up_to_100_letters_in_any_script(tmp_path):
    assert not any("[UNK]" in printed for printed in convert(tmp_path, "กขคง" * 25 + "\n" + "งคขก" * 25 + "\n"))
    assert [1] not in read_documents(tmp_path / "shards")[0]


def test_dropped_characters_get_a_warning(tmp_path):
    for printed in convert(tmp_path, "It sat \uf041\uf042.\nIt left \uf041.\n\nIt came.\nIt ate.\n"):
        assert re.search(r"10% of the text is lost.*U\+F041", printed)


def test_an_alphabet_that_does_not_fit_gets_a_warning(tmp_path):
    text = "".join(chr(0x4E00 + index) + "\n" * (index % 100 == 99) for index in range(1000))
    assert re.search(r"74% of the text is lost.*Raise --size", convert(tmp_path, text)[0])
    assert "lost" not in convert(tmp_path, text, size=3000)[0]
