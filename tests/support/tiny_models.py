"""Small random Hugging Face models with the sample's vocabulary, and tasks made of its words."""

import json
import random
import shutil

import torch
import transformers
from jobs import SAMPLE
from texts import bert_data

TOKENS = (SAMPLE / "vocab.txt").read_text().split()
WORDS = [token for token in TOKENS if token.isalpha()]


def save_model(folder, class_name, **keys):
    """Without dropout, and with no bias 0 or gain 1."""
    torch.manual_seed(0)
    kind = getattr(transformers, class_name)
    sizes = {"vocab_size": len(TOKENS), "hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 77, "max_position_embeddings": 64}
    sizes |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    if class_name.startswith("Albert"):
        sizes |= {"embedding_size": 20, "classifier_dropout_prob": 0.0}
    if "Roberta" in class_name:
        sizes |= {"max_position_embeddings": 66, "type_vocab_size": 1, "layer_norm_eps": 1e-5, "pad_token_id": 1}
    if class_name.startswith("DistilBert"):
        sizes = {"vocab_size": len(TOKENS), "dim": 64, "n_layers": 3, "n_heads": 2, "hidden_dim": 77}
        sizes |= {"max_position_embeddings": 64}
        sizes |= dict.fromkeys(["dropout", "attention_dropout", "qa_dropout", "seq_classif_dropout"], 0.0)
    if class_name.startswith("ModernBert"):
        sizes = {key: value for key, value in sizes.items() if "dropout" not in key}
        # Layers 0 and 3 are global. The others' window is shorter than most rows, and their rotation is quick.
        sizes |= {"num_hidden_layers": 4, "local_attention": 10, "local_rope_theta": 50.0, "pad_token_id": 0}
        sizes |= {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    model = kind(kind.config_class(**sizes | keys))
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(0.05 * torch.randn_like(weight))
    model.save_pretrained(folder)
    shutil.copy(SAMPLE / "vocab.txt", folder)
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "DistilBertTokenizer" if "Distil" in class_name else "BertTokenizer"})
    )
    if class_name.startswith("ModernBert"):  # for which AutoTokenizer reads only a tokenizer.json
        transformers.DistilBertTokenizer.from_pretrained(folder).save_pretrained(folder)
    return model


def save_with_own_tokenizer(folder, class_name, **keys):
    """As save_model, but RoBERTa and XLM-R get tokenizers of their kinds, whose pairs and spans differ from BERT's."""
    if class_name.startswith("XLMRoberta"):
        # Every fifth word is two pieces: the sign of a space, and the rest.
        words = [word if number % 5 == 0 else f"▁{word}" for number, word in enumerate(WORDS)]
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *words]
        model = save_model(folder, class_name, vocab_size=len(pieces) + 1, **keys)
        (folder / "vocab.txt").unlink()
        transformers.XLMRobertaTokenizer([(piece, -1.0) for piece in [*pieces, "<mask>"]]).save_pretrained(folder)
        return model
    if not class_name.startswith("Roberta"):
        return save_model(folder, class_name, **keys)
    text = folder.with_name("words.txt")
    text.write_text("\n".join(sentences(300)))
    bert_data("vocab", text, "--type", "bpe", "--size", 640, "--output", folder.with_name("bpe"))
    model = save_model(folder, class_name, vocab_size=640, **keys)
    (folder / "vocab.txt").unlink()
    shutil.copytree(folder.with_name("bpe"), folder, dirs_exist_ok=True)
    return model


def load_whole(class_name, folder):
    model, report = getattr(transformers, class_name).from_pretrained(folder, output_loading_info=True)
    assert {kind: list(names) for kind, names in report.items() if names} == {}
    return model


def sentences(count, seed=0, longest=12):
    draws = random.Random(seed)
    return [" ".join(draws.choices(WORDS, k=draws.randint(2, longest))) for _ in range(count)]


def write_conll(path, words, tags):
    """Both are lists of sentences."""
    rows = [map("{}\t{}\n".format, *sentence) for sentence in zip(words, tags, strict=True)]
    path.write_text("\n".join(map("".join, rows)))
    return path


def write_squad(path, questions, version="1.1"):
    """Each is (question, context, answer's start, answer), and the last two may be None."""
    paragraphs = [
        {
            "context": context,
            "qas": [
                {
                    "id": f"q{i}",
                    "question": text,
                    "answers": [{"text": answer, "answer_start": start}] if answer else [],
                }
            ],
        }
        for i, (text, context, start, answer) in enumerate(questions)
    ]
    path.write_text(json.dumps({"version": version, "data": [{"paragraphs": paragraphs}]}, ensure_ascii=False))
    return str(path)
