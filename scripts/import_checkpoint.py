#!/usr/bin/env python3
"""Turns llm-pytorch's global_step_N.pt or NVIDIA's ckpt_N.pt into a folder for init_from.

It needs numpy and safetensors, and not PyTorch. Only tensors are read: every other object in the file, such as
llm-pytorch's scheduler, becomes an empty placeholder, so nothing that the file names is imported or run.
"""

import argparse
import collections
import json
import mmap
import pickle
import re
import shutil
import struct
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

try:
    import numpy as np
    from numpy.typing import NDArray
    from safetensors.numpy import save_file
except ImportError as missing:
    print(
        f"error: {missing.name} is missing. In a virtual environment, run: pip install numpy safetensors",
        file=sys.stderr,
    )
    sys.exit(2)

Weights = dict[str, NDArray[np.float32]]

STORAGE_TYPES = {"Float": "<f4", "Half": "<f2", "BFloat16": "<u2", "Double": "<f8", "Long": "<i8", "Int": "<i4"}
STORAGE_TYPES |= {"Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?"}
OLD_FORMAT_MAGIC = 0x1950A86A20F9469CFC6C
WORD_TABLE = "bert.embeddings.word_embeddings.weight"
RENAMES = {".dense_act.": ".dense.", "LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}
TIED = {"cls.predictions.decoder.weight": WORD_TABLE, "cls.predictions.decoder.bias": "cls.predictions.bias"}


class BadInput(Exception):
    pass


class Placeholder:
    """Stands for any object, and takes whatever a pickle does to one."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass

    def ignore(self, *arguments: object) -> None:
        pass

    __call__ = __setstate__ = __setitem__ = append = extend = ignore


@dataclass
class Tensor:
    storage: tuple[str, str]  # its type and key
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def values(self, raw: bytes) -> NDArray[np.float32]:
        flat: Any = np.frombuffer(raw, STORAGE_TYPES[self.storage[0]])
        last = self.offset + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        if min(self.offset, *self.strides) < 0 or last >= len(flat):
            raise ValueError("a tensor lies outside its storage")
        view: Any = np.lib.stride_tricks.as_strided(
            flat[self.offset :], self.shape, [stride * flat.itemsize for stride in self.strides]
        )
        if self.storage[0] == "BFloat16":
            view = (view.astype(np.uint32) << 16).view(np.float32)
        return np.array(view, np.float32, order="C")


class TensorsOnly(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.storage_types: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *arguments: Tensor(*arguments[:4])
        if module == "torch._utils" and name == "_rebuild_parameter":
            return lambda tensor, *rest: tensor
        if module in ("torch", "torch.cuda") and name.removesuffix("Storage") in STORAGE_TYPES:
            return name.removesuffix("Storage")
        return type("Placeholder", (Placeholder,), {})

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] != "storage":
            return Placeholder
        self.storage_types[pid[2]] = pid[1]
        return pid[1], pid[2]


def open_archive(path: Path) -> tuple[Any, Callable[[str], bytes]]:
    """Returns the saved object, and a reader of storages by key."""
    archive = zipfile.ZipFile(path)
    (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
    return TensorsOnly(archive.open(index)).load(), lambda key: archive.read(f"{index.removesuffix('.pkl')}/{key}")


def open_old_format(path: Path) -> tuple[Any, Callable[[str], bytes]]:
    """The same before PyTorch 1.6: three pickles of header, the object, the storages' keys, and the storages."""
    with path.open("rb") as file:
        if [TensorsOnly(file).load() for _ in range(3)][0] != OLD_FORMAT_MAGIC:
            raise ValueError("it was not written by torch.save")
        reader = TensorsOnly(file)
        saved = reader.load()
        places = {}
        for key in TensorsOnly(file).load():
            size = struct.unpack("<q", file.read(8))[0] * np.dtype(STORAGE_TYPES[reader.storage_types[key]]).itemsize
            places[key] = slice(file.tell(), file.seek(size, 1))
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return saved, lambda key: data[places[key]]


def standard_name(name: str) -> str:
    name = re.sub(r"^(module\.|_orig_mod\.|model\.)+", "", name)
    for old, new in RENAMES.items():
        name = name.replace(old, new)
    return name


def read_weights(path: Path) -> Weights:
    try:
        saved, read_storage = (open_archive if zipfile.is_zipfile(path) else open_old_format)(path)
        state = saved.get("model", saved)
        tensors = {standard_name(name): value for name, value in state.items() if isinstance(value, Tensor)}
        weights = {name: tensor.values(read_storage(tensor.storage[1])) for name, tensor in tensors.items()}
    except Exception as error:  # a damaged pickle can raise anything
        raise BadInput(f"{path} cannot be read as a PyTorch checkpoint ({error}). Copy it again") from error
    for alias, name in TIED.items():
        if alias in weights and not np.array_equal(weights.setdefault(name, weights[alias]), weights.pop(alias)):
            raise BadInput(f"{path}: {alias} differs from {name}, and bert_pretrain ties them")
    return {name: values for name, values in weights.items() if not name.endswith("_ids")}


def describe_model(weights: Weights, arguments: argparse.Namespace) -> dict[str, object]:
    def shape(name: str) -> tuple[int, ...]:
        if name not in weights:
            raise BadInput(f"{arguments.checkpoint} has no tensor {name}. Give a checkpoint of BERT's pretraining")
        return tuple(weights[name].shape)

    vocabulary, hidden = shape(WORD_TABLE)
    heads = arguments.heads or (hidden // 64 if hidden % 64 == 0 else 0)
    if heads <= 0 or hidden % heads != 0:
        raise BadInput(
            f"the hidden size is {hidden}. Pass --heads with the number of attention heads, which divides it"
        )
    return {
        "architectures": ["BertForPreTraining"],
        "model_type": "bert",
        "vocab_size": vocabulary,
        "hidden_size": hidden,
        "num_hidden_layers": sum(name.endswith("attention.self.query.weight") for name in weights),
        "num_attention_heads": heads,
        "intermediate_size": shape("bert.encoder.layer.0.intermediate.dense.weight")[0],
        "max_position_embeddings": shape("bert.embeddings.position_embeddings.weight")[0],
        "type_vocab_size": shape("bert.embeddings.token_type_embeddings.weight")[0],
        "hidden_act": arguments.activation,
    }


def drop_padding_rows(weights: Weights, tokens: int) -> None:
    """NVIDIA rounds the vocabulary up to a multiple of 8."""
    rows = len(weights.get(WORD_TABLE, ()))
    for name in TIED.values():
        if name in weights and rows == -(-tokens // 8) * 8:
            weights[name] = weights[name][:tokens]


def convert(arguments: argparse.Namespace) -> str:
    output: Path = arguments.output
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise BadInput(f"{output} exists already. Name a new folder")
    weights = read_weights(arguments.checkpoint)
    if arguments.vocab:
        drop_padding_rows(weights, len(arguments.vocab.read_bytes().rstrip().splitlines()))
    config = describe_model(weights, arguments)
    output.mkdir(parents=True, exist_ok=True)
    save_file(weights, output / "model.safetensors", metadata={"format": "pt"})
    if arguments.vocab:
        shutil.copyfile(arguments.vocab, output / "vocab.txt")
    # Last, since init_from takes a folder with this file to be whole.
    (output / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    sizes = ", ".join(f"{key} {config[key]}" for key in list(config)[2:])
    return f"Wrote {len(weights)} tensors to {output}: {sizes}.\nSet init_from to that folder."


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Example: %(prog)s ckpt_7038.pt start --vocab vocab.txt"
    )
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("output", type=Path, help="a new folder")
    parser.add_argument("--vocab", type=Path, help="the run's vocab.txt, to be copied there")
    parser.add_argument("--heads", type=int, help="attention heads; by default one for every 64 channels")
    parser.add_argument(
        "--activation", choices=["gelu_new", "gelu"], default="gelu_new", help="gelu (erf) for NVIDIA's scripts of 2020"
    )
    try:
        print(convert(parser.parse_args()))
    except (BadInput, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
