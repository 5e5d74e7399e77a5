"""Records the logits of fixtures/version-1-int8.safetensors, read as docs/convert.md describes it.

It shares no code with libgpt2: safetensors opens the file, and transformers runs the weights. The
file itself is frozen. libgpt2 0.1.0 wrote it:
    make_model tiny --layers 1 --heads 2 --width 18 --inner-width 130 --vocabulary 260 --positions 8
    convert --model tiny --output version-1-int8.safetensors
"""

import json
import struct
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import GPT2Config, GPT2LMHeadModel

FILE = Path(__file__).resolve().parent / "fixtures" / "version-1-int8.safetensors"
TEXT = "Q?~<|endoftext|>"


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    return crc ^ 0xFFFFFFFF


def check_checksums(stored: list[int]) -> None:
    file = FILE.read_bytes()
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


def main() -> None:
    tensors = load_file(FILE)
    check_checksums(tensors["checksums"].tolist())
    config = GPT2Config(**json.loads(bytes(tensors["files/config.json"].tolist())))
    model = GPT2LMHeadModel(config).eval()
    for name, parameter in model.transformer.named_parameters():
        if tensors[name].dtype != torch.int8:
            parameter.data = tensors[name]
        elif name == "wte.weight":
            parameter.data = dequantised(tensors, name, parameter.shape[1])
        else:
            parameter.data = dequantised(tensors, name, parameter.shape[0]).T

    # No merge applies to the text, and the token that ends it is the last.
    byte_tokens = struct.unpack_from("<256i", bytes(tensors["files/bpe.bin"].tolist()), 16)
    tokens = [*(byte_tokens[byte] for byte in TEXT[:3].encode()), config.vocab_size - 1]
    logits = [round(logit, 3) for logit in model(torch.tensor([tokens])).logits[0, -1].tolist()]
    record = {"text": TEXT, "tokens": tokens, "last_logits": logits}
    FILE.with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
