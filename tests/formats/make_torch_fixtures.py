"""Has torch, transformers and peft write the tiny checkpoints in fixtures/, and their logits.

python tests/formats/make_torch_fixtures.py [make_peft ...]
"""

import io
import json
import math
import os
import pickle
import shutil
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import peft
import torch
from fixture_parts import FIXTURES, LETTERS, TOKENS, write_logits, write_vocabulary
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

LAYERS, HEADS, WIDTH, POSITIONS = 2, 2, 12, 16
CHARACTERS = sorted("\n !abcdefghijklmnopqrstéж語🙂")
ADDED_TOKENS_TEXT = "ab<|title|>cd[SEP]<|endoftext|>e<|title|>"


def randomise(model: Any) -> None:
    """Freshly made biases are zero and gains one, which would hide a mix-up."""
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)


def new_model(dtype: Any = torch.float32) -> Any:
    config = GPT2Config(
        n_layer=LAYERS,
        n_head=HEADS,
        n_embd=WIDTH,
        n_positions=POSITIONS,
        vocab_size=len(LETTERS),
        bos_token_id=len(LETTERS) - 1,
        eos_token_id=len(LETTERS) - 1,
    )
    model = GPT2LMHeadModel(config)
    randomise(model)
    return model.to(dtype)


def new_folder(name: str) -> Path:
    folder = FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def hugging_face_folder(name: str, model: Any) -> Path:
    folder = new_folder(name)
    model.config.save_pretrained(folder)
    write_vocabulary(folder / "vocab.json", folder / "merges.txt")
    return folder


def record(folder: Path) -> None:
    """From the files, as torch and transformers read them."""
    (folder / "generation_config.json").unlink(missing_ok=True)
    if (folder / "pytorch_model.bin").exists():
        # transformers no longer opens all that torch.save can write.
        state = torch.load(folder / "pytorch_model.bin", weights_only=False)
        source = {"config": GPT2Config.from_pretrained(folder), "state_dict": state}
        model = GPT2LMHeadModel.from_pretrained(None, dtype=torch.float64, **source)
    else:
        model = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float64)
    write_logits(folder, model(torch.tensor([TOKENS])).logits[0].tolist())


def make_safetensors() -> None:
    for name, dtype, shard_size in (
        ("safetensors_shards", torch.float32, "8KB"),
        ("safetensors_f16", torch.float16, "1GB"),
        ("safetensors_bf16", torch.bfloat16, "1GB"),
    ):
        model = new_model(dtype)
        folder = hugging_face_folder(name, model)
        model.save_pretrained(folder, max_shard_size=shard_size)
        record(folder)


def make_added_tokens() -> None:
    model = new_model()
    folder = hugging_face_folder("added_tokens", model)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<|title|>"])
    tokenizer.add_special_tokens({"sep_token": "[SEP]"})
    model.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=8)
    randomise(model)
    for name in ("vocab.json", "merges.txt"):
        (folder / name).unlink()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    record(folder)
    ids = AutoTokenizer.from_pretrained(folder).encode(ADDED_TOKENS_TEXT)
    (folder / "ids.txt").write_text(" ".join(map(str, [ADDED_TOKENS_TEXT, *ids])) + "\n")


def as_views(state: dict[str, Any]) -> dict[str, Any]:
    """The same values in one shared storage: transposed, with gaps between rows, or stepped."""
    storage = torch.zeros(2 * sum(tensor.numel() for tensor in state.values()))
    views, start = {}, 0
    for index, (name, tensor) in enumerate(state.items()):
        rows, columns = tensor.shape[0], tensor.shape[-1]
        layouts = [(1, rows), (columns + 3, 1), (2 * columns, 2)]
        # Each kind of matrix gets other layouts in other layers.
        strides = layouts[(index + index // 12) % 3] if tensor.dim() == 2 else (1 + index % 2,)
        views[name] = storage.as_strided(tensor.shape, strides, start).copy_(tensor)
        start += 1 + sum((n - 1) * step for n, step in zip(tensor.shape, strides, strict=True))
    return views


def save_as_zip64(state: dict[str, Any], path: Path) -> None:
    """With the wide fields that torch.save writes only beyond 4 GiB."""
    saved = io.BytesIO()
    torch.save(state, saved)
    with (
        mock.patch("zipfile.ZIP64_LIMIT", 0),
        zipfile.ZipFile(saved) as source,
        zipfile.ZipFile(path, "w") as target,
    ):
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name))


def save_as_shards(state: dict[str, Any], folder: Path) -> None:
    """As transformers did up to version 4."""
    files = [f"pytorch_model-0000{number}-of-00002.bin" for number in (1, 2)]
    places = {name: files[index % 2] for index, name in enumerate(state)}
    for file in files:
        torch.save({name: state[name] for name in state if places[name] == file}, folder / file)
    index = {"metadata": {}, "weight_map": places}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index, indent=2) + "\n")


def as_first_published(model: Any) -> dict[str, Any]:
    """Without the head or a prefix, and with attention masks."""
    state: dict[str, Any] = model.transformer.state_dict()
    for layer in range(model.config.n_layer):
        mask = torch.ones(1, 1, POSITIONS, POSITIONS, dtype=torch.uint8).tril()
        state[f"h.{layer}.attn.bias"] = mask
        state[f"h.{layer}.attn.masked_bias"] = torch.tensor(-1e4, dtype=torch.float64)
    return state


def make_torch() -> None:
    def prepare(name: str, dtype: Any = torch.float32) -> tuple[Any, Path]:
        model = new_model(dtype)
        return model, hugging_face_folder(name, model) / "pytorch_model.bin"

    model, path = prepare("torch_zip")
    torch.save(model.state_dict(), path)
    path = hugging_face_folder("torch_views", model) / path.name
    torch.save(as_views(model.transformer.state_dict()), path)
    model, path = prepare("torch_legacy")
    torch.save(as_first_published(model), path, _use_new_zipfile_serialization=False)
    model, path = prepare("torch_zip64", torch.float16)
    save_as_zip64(model.state_dict(), path)
    model, path = prepare("torch_shards", torch.bfloat16)
    save_as_shards(model.state_dict(), path.parent)
    model, path = prepare("torch_protocol_5", torch.float16)
    torch.save(dict(model.named_parameters()), path, pickle_protocol=5)
    for folder in sorted(FIXTURES.glob("torch_*")):
        record(folder)


class Payload:
    """Leaves a file in the working folder, if it is unpickled by Python."""

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return os.system, ("touch unpickled",)


def make_odd_files() -> None:
    model = new_model(torch.float16)
    folder = hugging_face_folder("odd", model)
    state = model.state_dict()
    extras = {"payload": Payload(), "loss": 0.5, "big": 2**80, "seen": {1}, "log": b"x" * 2000}
    wrapped = {f"module.{name}": tensor for name, tensor in state.items()}
    torch.save({"state_dict": wrapped, **extras}, folder / "payload.ckpt")
    write_logits(folder, model.double().eval()(torch.tensor([TOKENS])).logits[0].tolist())
    torch.save(torch.nn.Linear(2, 2), folder / "whole_module.pt")
    torch.save({"wte.weight": state["lm_head.weight"].to(torch.int8)}, folder / "int8.pt")


def nanogpt_modules(bias: bool) -> Any:
    """Only for its parameters, which have the names and shapes of nanoGPT's."""
    nn = torch.nn

    def pair(first: str, outputs: int, inputs: int) -> Any:
        return nn.ModuleDict(
            {first: nn.Linear(WIDTH, outputs, bias), "c_proj": nn.Linear(inputs, WIDTH, bias)}
        )

    def block() -> Any:
        return nn.ModuleDict(
            {
                "ln_1": nn.LayerNorm(WIDTH, bias=bias),
                "attn": pair("c_attn", 3 * WIDTH, WIDTH),
                "ln_2": nn.LayerNorm(WIDTH, bias=bias),
                "mlp": pair("c_fc", 4 * WIDTH, 4 * WIDTH),
            }
        )

    trunk = nn.ModuleDict(
        {
            "wte": nn.Embedding(len(CHARACTERS), WIDTH),
            "wpe": nn.Embedding(POSITIONS, WIDTH),
            "h": nn.ModuleList(block() for _ in range(LAYERS)),
            "ln_f": nn.LayerNorm(WIDTH, bias=bias),
        }
    )
    head = nn.Linear(WIDTH, len(CHARACTERS), bias=False)
    head.weight = trunk.wte.weight
    return nn.ModuleDict({"transformer": trunk, "lm_head": head})


def nanogpt_logits(model: Any, gelu: str = "none") -> Any:
    functional, trunk = torch.nn.functional, model.transformer
    x = trunk.wte(torch.tensor(TOKENS)) + trunk.wpe(torch.arange(len(TOKENS)))
    future = torch.full((len(TOKENS), len(TOKENS)), -math.inf).triu(1).to(x.dtype)
    for block in trunk.h:
        qkv = block.attn.c_attn(block.ln_1(x)).unflatten(1, (3, HEADS, -1)).permute(1, 2, 0, 3)
        attended = functional.scaled_dot_product_attention(*qkv, attn_mask=future)
        x = x + block.attn.c_proj(attended.transpose(0, 1).flatten(1))
        x = x + block.mlp.c_proj(functional.gelu(block.mlp.c_fc(block.ln_2(x)), approximate=gelu))
    return model.lm_head(trunk.ln_f(x))


def make_nanogpt() -> None:
    meta = {
        "vocab_size": len(CHARACTERS),
        "itos": dict(enumerate(CHARACTERS)),
        "stoi": {character: token for token, character in enumerate(CHARACTERS)},
    }
    (new_folder("nanogpt/data/letters") / "meta.pkl").write_bytes(pickle.dumps(meta))
    for name, bias, prefix in (("out", False, "_orig_mod."), ("out-bias", True, "")):
        model = nanogpt_modules(bias)
        randomise(model)
        optimizer = torch.optim.AdamW(model.parameters())
        if not bias:
            nanogpt_logits(model).sum().backward()
            optimizer.step()
        sizes = {"n_layer": LAYERS, "n_head": HEADS, "n_embd": WIDTH, "block_size": POSITIONS}
        checkpoint = {
            "model": {prefix + key: value for key, value in model.state_dict().items()},
            "optimizer": optimizer.state_dict(),
            "model_args": sizes | {"bias": bias, "vocab_size": len(CHARACTERS), "dropout": 0.2},
            "iter_num": 5000,
            "best_val_loss": torch.tensor(1.5),
            "config": {"out_dir": name, "dataset": "letters", "learning_rate": 1e-3},
        }
        folder = new_folder(f"nanogpt/{name}")
        torch.save(checkpoint, folder / "ckpt.pt")
        write_logits(folder, nanogpt_logits(model.double()).tolist())


@dataclass
class GPTConfig:
    """The fields of build-nanogpt's."""

    block_size: int = POSITIONS
    vocab_size: int = len(CHARACTERS)
    n_layer: int = LAYERS
    n_head: int = HEADS
    n_embd: int = WIDTH


def make_nanogpt_forks() -> None:
    model = nanogpt_modules(bias=True)
    randomise(model)
    state = model.half().state_dict()
    folder = new_folder("build_nanogpt")
    write_vocabulary(folder / "vocab.json", folder / "merges.txt")
    saved = {"model": state, "config": GPTConfig(), "step": 5, "val_loss": 3.5}
    torch.save(saved, folder / "model_00005.pt")
    write_logits(folder, nanogpt_logits(model.double(), "tanh").tolist())

    rank, alpha = 3, 4.5
    for name, module in model.named_modules():
        if name.endswith(("c_attn", "attn.c_proj")):
            a = state[f"{name}.lora_A"] = torch.randn(rank, module.in_features) / 3
            b = state[f"{name}.lora_B"] = torch.randn(module.out_features, rank) / 3
            module.weight.data += alpha / rank * b.double() @ a.double()
    folder = new_folder("nanogpt_lora")
    write_vocabulary(folder / "vocab.json", folder / "merges.txt")
    arguments = vars(GPTConfig()) | {"bias": True, "lora_rank": rank, "lora_alpha": alpha}
    torch.save({"model": state, "model_args": arguments}, folder / "ckpt.pt")
    write_logits(folder, nanogpt_logits(model).tolist())


def make_peft() -> None:
    """Adapters for safetensors_f16, with the logits that peft gives before any merge."""
    patterns = {
        "target_modules": ["c_attn", "c_proj", "c_fc"],
        "use_rslora": True,
        "rank_pattern": {"mlp.c_proj": 1, r"^transformer\.h\.[1-9]\.attn\.c_attn": 5},
        "alpha_pattern": {r"h\.0\..*": 1.5, "proj": 99},
        "lora_bias": True,
    }
    cases: dict[str, dict[str, Any]] = {
        "plain": {},
        "patterns": patterns,
        "embeddings": {"target_modules": ["wte", "wpe", "lm_head"]},
        "resized": {"modules_to_save": ["lm_head", "ln_f"], "bias": "all"},
        "unmerged": {"modules_to_save": ["wte"]},
    }
    for name, settings in cases.items():
        base = GPT2LMHeadModel.from_pretrained(FIXTURES / "safetensors_f16", dtype=torch.float32)
        if name == "resized":
            base.resize_token_embeddings(len(LETTERS) + 2, mean_resizing=False)
        model = peft.get_peft_model(base, peft.LoraConfig(r=2, lora_alpha=3, **settings))
        for parameter in model.parameters():
            if parameter.requires_grad:
                torch.nn.init.normal_(parameter, std=0.3)
        config = model.peft_config["default"]
        config.base_model_name_or_path = "someone/tiny-gpt2"
        if name == "unmerged":
            folder = hugging_face_folder(f"peft/{name}", base)
            torch.save(model.half().state_dict(), folder / "pytorch_model.bin")
            config.save_pretrained(folder)
        else:
            folder = new_folder(f"peft/{name}")
            embeddings = name in ("embeddings", "resized")
            model.save_pretrained(folder, name != "patterns", save_embedding_layers=embeddings)
            (folder / "README.md").unlink()
        logits = model.double().eval()(input_ids=torch.tensor([TOKENS])).logits
        write_logits(folder, logits[0].tolist())


def main() -> None:
    plain = (make_safetensors, make_added_tokens, make_torch, make_odd_files, make_nanogpt)
    for make in (*plain, make_nanogpt_forks, make_peft):
        if len(sys.argv) == 1 or make.__name__ in sys.argv:
            torch.manual_seed(1)
            make()


if __name__ == "__main__":
    main()
