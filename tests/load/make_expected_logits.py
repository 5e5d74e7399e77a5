"""Records the logits of fixtures/version-N-int8.safetensors, read as docs/convert.md describes.

It shares no code with libgpt2: safetensors opens the files, and transformers runs the weights. The
files are frozen. The first release that had each format wrote it:
    make_model tiny --layers 1 --heads 2 --width 18 --inner-width 130 --vocabulary 260 --positions 8
    convert --model tiny --output version-N-int8.safetensors
"""

import json
import struct
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import GPT2Config, GPT2LMHeadModel

FOLDER = Path(__file__).resolve().parent / "fixtures"
TEXT = "Q?~<|endoftext|>"


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    return crc ^ 0xFFFFFFFF


def check_checksums(path: Path, stored: list[int]) -> None:
    file = path.read_bytes()
    start = 8 + int.from_bytes(file[:8], "little")
    entries = list(json.loads(file[8:start]).values())[2:]
    pieces = [file[start:][slice(*entry["data_offsets"])] for entry in entries]
    assert [crc32c(piece) for piece in (file[:start], *pieces)] == stored


def dequantised(tensors: dict[str, torch.Tensor], name: str, inputs: int) -> torch.Tensor:
    """As [outputs, inputs]."""
    signs = [[(-1.0) ** (i & j).bit_count() for j in range(128)] for i in range(128)]
    rotated = tensors[name].float() * tensors[f"{name}.scales"].float().unsqueeze(-1)
    weights = (rotated @ torch.tensor(signs) / 128).flatten(1)[:, :inputs]
    if f"{name}.exact" in tensors:
        for place, column in enumerate(tensors[f"{name}.exact_inputs"].tolist()):
            if column >= 0:
                weights[:, column] = tensors[f"{name}.exact"][:, place].float()
    return weights


def split_blocks(tensors: dict[str, torch.Tensor], name: str, inputs: int) -> None:
    """Turns a matrix of version 2 into the three tensors of version 1."""
    groups = -(-inputs // 128)
    sizes = [128 * groups, 2 * groups, 32 if f"{name}.exact_inputs" in tensors else 0]
    parts = [
        block.split([size * len(block) // sum(sizes) for size in sizes])
        for block in tensors[name].split(64 * sum(sizes))
    ]
    values, scales, exact = (torch.cat(part) for part in zip(*parts, strict=True))
    tensors[name] = values.view(torch.int8).view(-1, groups, 128)
    tensors[f"{name}.scales"] = scales.view(torch.float16).view(-1, groups)
    if len(exact) > 0:
        tensors[f"{name}.exact"] = exact.view(torch.float16).view(-1, 16)


def record_logits(version: int) -> None:
    path = FOLDER / f"version-{version}-int8.safetensors"
    tensors = load_file(path)
    check_checksums(path, tensors["checksums"].tolist())
    config = GPT2Config(**json.loads(bytes(tensors["files/config.json"].tolist())))
    model = GPT2LMHeadModel(config).eval()
    for name, parameter in model.transformer.named_parameters():
        if tensors[name].dtype == torch.uint8:
            split_blocks(tensors, name, parameter.shape[name == "wte.weight"])
        if tensors[name].dtype != torch.int8:
            parameter.data = tensors[name]
        elif name == "wte.weight":
            parameter.data = dequantised(tensors, name, parameter.shape[1])
        else:
            parameter.data = dequantised(tensors, name, parameter.shape[0]).T

    # No merge applies to the text, and the token that ends it is the last.
    table, offset = ("files/bpe.bin", 16) if version == 1 else ("files/tokenizer.bin", 25)
    byte_tokens = struct.unpack_from("<256i", bytes(tensors[table].tolist()), offset)
    tokens = [*(byte_tokens[byte] for byte in TEXT[:3].encode()), config.vocab_size - 1]
    logits = [round(logit, 3) for logit in model(torch.tensor([tokens])).logits[0, -1].tolist()]
    record = {"text": TEXT, "tokens": tokens, "last_logits": logits}
    path.with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    record_logits(1)
    record_logits(2)
