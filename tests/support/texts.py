"""Runs bert_data as a user would, on text that is made up here."""

import random
from pathlib import Path
from typing import Any

import h5py
from jobs import BUILD, run_command

PROGRAM = BUILD / "bin" / "bert_data"

# Written for these tests. Each line stresses a script or a rule of the normaliser.
SCRIPTS_TEXT = """\
Hacía Über 東京 don't
The quick brown fox isn't ``quoted'' or (bracketed), at 1,024.50 km/h & 5% off: e-mail a_b@c.d!
Él comió piñas en São Paulo; Œuvres complètes, naïveté, Straße, ẞ, ǅ, ﬁn, İstanbul ve ıŞIK.
ΟΔΥΣΣΕΥΣ έφτασε στην Ιθάκη; Ὀδυσσεύς.
Съешь же ещё этих мягких французских булок, да выпей чаю. Їжак і ґудзик.
שָׁלוֹם עוֹלָם, מה שלומך?
مَرْحَبًا بالعالم، كيف حالك؟ ﷺ ١٢٣ می‌خواهم
हिन्दी भाषा में क़लम और ज्ञान। বাংলা ভাষা। தமிழ் மொழி. ಕನ್ನಡ, മലയാളം ൽ, සිංහල
ภาษาไทยไม่มีช่องว่างระหว่างคำ น้ำ ພາສາລາວ ភាសាខ្មែរ မြန်မာစာ བོད་སྐད།
今天天气很好。我们去公园吧！「你好」、𠀀𫠠𫤠﨑
日本語のテキストとカタカナ、ﾊﾝｶｸｶﾞﾅ、がぎぐ、ＦＵＬＬ　ｗｉｄｔｈ①㈱
한국어 문장은 띄어쓰기를 합니다. 한
Tiếng Việt có nhiều dấu. ქართული ენა. Հայերեն։ አማርኛ። ᏣᎳᎩ
e\u0301 a\u0323\u0307 a\u0307\u0323 \u0301alone x\U0001d16d\U0001d165y soft\u00adhyphen zero\u200bwidth no\u00a0break
👩\u200d👩\u200d👧 🇫🇷 ❤\ufe0f ™ ½ x² € … — ‘single’ “double” ▁ ▁▁a a▁b \ufeff \ufffd \ue000
bell\x07 tab\tform\x0cfeed next\x85line para\u2029graph nul\x00 ¨ ˘x
a [MASK] b[SEP]c [mask] [UNK] <unk> <PAD> <pad>[CLS] [MAS K] ##ing
"""
SCRIPTS = SCRIPTS_TEXT.split("\n") + ["  ", "a" * 100, "a" * 101, "é" * 100, "ж" * 101, "supercalifragilistic" * 2]


def bert_data(*arguments: object, ranks: int | None = None, **options: Any) -> str:
    """Returns all that it printed."""
    return run_command([*(["mpiexec", "-np", ranks] if ranks else []), PROGRAM, *arguments], **options)


def refusal(*arguments: object, status: int = 2, **options: Any) -> str:
    """Returns the one message with which it must end."""
    output = bert_data(*arguments, status=status, **options)
    messages = [line for line in output.splitlines() if "ERROR (bert_data" in line]
    assert len(messages) == 1, output
    return messages[0]


def tokenize(folder: Path, lines: list[str], *options: object) -> list[list[int]]:
    (folder / "lines.txt").write_bytes("".join(line + "\n" for line in lines).encode())
    printed = bert_data("tokenize", *options, folder / "lines.txt").splitlines()
    return [list(map(int, line.split())) for line in printed if "WARNING" not in line]


def make_documents(count: int, seed: int = 0, sentences: tuple[int, int] = (2, 12)) -> list[list[str]]:
    """Lists of sentences, of words that are as unevenly common as real ones."""
    rng = random.Random(seed)
    syllables = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aeiouéü"]
    spelling = random.Random(0)
    words = ["".join(spelling.choices(syllables, k=spelling.randint(2, 4))) for _ in range(2000)]

    def sentence() -> str:
        chosen = [words[int(len(words) ** rng.random()) - 1] for _ in range(rng.randint(4, 14))]
        return " ".join(chosen).capitalize() + rng.choice(".....?!")

    return [[sentence() for _ in range(rng.randint(*sentences))] for _ in range(count)]


def as_sentences(documents: list[list[str]]) -> str:
    return "\n\n".join("\n".join(document) for document in documents) + "\n"


def read_documents(folder: Path, kind: str = "training") -> list[list[list[int]]]:
    """Each document's sentences' ids, from the token shards in a folder."""
    documents = []
    for path in sorted(folder.glob(f"*_{kind}_*.hdf5")):
        with h5py.File(path) as shard:
            tokens, sentences, starts = (
                shard[name][:].tolist() for name in ("tokens", "sentence_offsets", "document_offsets")
            )
        for first, end in zip(starts, starts[1:], strict=False):
            documents.append([tokens[sentences[i] : sentences[i + 1]] for i in range(first, end)])
    return documents
