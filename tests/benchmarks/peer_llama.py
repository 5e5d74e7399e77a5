"""llama.cpp, through its C API."""

import ctypes
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import llama_cpp as llama
import numpy as np
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding
from numpy.typing import NDArray
from workloads import Workload

# llama.cpp keeps the pointer, so this must live as long as the process.
DISCARD_LOG = llama.llama_log_callback(lambda _level, _text, _data: None)
llama.llama_log_set(DISCARD_LOG, None)
llama.llama_backend_init()

VERSION = llama.__version__
# A build without this CPU's instruction sets is no fair peer.
DETAILS = "llama-cpp-python; " + llama.llama_print_system_info().decode().strip(" |")
# GPT-2's head is what 8 bits hurt most.
MODES = {"F32": "f32", "F16": "f16", "Q8_0": "int8", "Q8_0, F16 head": "int8"}
SETTINGS = ["flash attention", "plain attention"]
BATCH_SETTINGS = [f"{attention}, unified cache" for attention in SETTINGS]


def write_gguf(folder: Path, target: Path) -> None:
    """At f32."""
    import gguf
    from safetensors.numpy import load_file

    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "gpt2")
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_vocab_size(config["vocab_size"])

    ids = json.loads((folder / "vocab.json").read_bytes())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_merges((folder / "merges.txt").read_text(encoding="utf-8").splitlines()[1:])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.endswith((".attn.bias", ".attn.masked_bias")):
            continue
        # GPT-2 stores a linear layer as [inputs, outputs], and ggml the other way round.
        values = np.ascontiguousarray(tensor.T) if ".c_" in name else tensor
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(folder: Path, mode: str, target: Path) -> None:
    if mode == "F32":
        write_gguf(folder, target)
        return
    settings = llama.llama_model_quantize_default_params()
    scheme, _, head = mode.partition(", ")
    settings.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{scheme}")
    if head:
        settings.token_embedding_type = settings.output_tensor_type = llama.GGML_TYPE_F16
    source = target.with_name("F32")
    if llama.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(settings)) != 0:
        raise RuntimeError(f"cannot quantise {source}")


def build_first_token(program: Path) -> None:
    package = Path(llama.__file__).parent
    source = Path(__file__).with_name("llama_first_token.c")
    headers, libraries = package.parent / "include", package / "lib"
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama"]
    compiler = [os.getenv("CC") or "cc", "-O2", "-w", f"-I{headers}"]
    subprocess.run([*compiler, str(source), *linking, "-o", str(program)], check=True)


class Engine:
    def __init__(self, file: Path, setting: str, threads: int) -> None:
        self.model = llama.llama_model_load_from_file(
            bytes(file), llama.llama_model_default_params()
        )
        if not self.model:
            raise RuntimeError(f"cannot load {file}; remove it and try again")
        self.vocabulary: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self.model))
        self.settings = llama.llama_context_default_params()
        self.settings.n_threads = self.settings.n_threads_batch = threads
        self.settings.flash_attn_type = int("flash" in setting)
        self.settings.kv_unified = "unified" in setting
        self.batch = llama.llama_batch_init(self.settings.n_batch, 0, 1)
        self.context = None

    def reserve(self, work: Workload) -> None:
        if self.context:
            llama.llama_free(self.context)
        self.settings.n_ctx = work.batch_size * work.positions
        self.settings.n_seq_max = work.batch_size
        self.context = llama.llama_init_from_model(self.model, self.settings)
        if not self.context:
            raise RuntimeError(f"cannot make a context of {self.settings.n_ctx} tokens")

    def decode(self, texts: list[list[int]], position: int, wanted: int) -> NDArray[np.float32]:
        """Adds tokens to each sequence, and gives the logits of its last `wanted` ones."""
        if position == 0:
            llama.llama_memory_clear(llama.llama_get_memory(self.context), False)
        row = 0
        for sequence, tokens in enumerate(texts):
            for offset, token in enumerate(tokens):
                self.batch.token[row] = token
                self.batch.pos[row] = position + offset
                self.batch.n_seq_id[row] = 1
                self.batch.seq_id[row][0] = sequence
                self.batch.logits[row] = offset >= len(tokens) - wanted
                row += 1
        self.batch.n_tokens = row
        if llama.llama_decode(self.context, self.batch) != 0:
            raise RuntimeError("llama_decode failed")
        shape = (len(texts) * wanted, self.vocabulary)
        return np.ctypeslib.as_array(llama.llama_get_logits(self.context), shape)

    def generate(self, texts: list[list[int]], count: int, on_step: Callable[[int], None]) -> None:
        position = 0
        for _ in range(count):
            logits = self.decode(texts, position, wanted=1)
            position += len(texts[0])
            texts = logits.argmax(axis=1, keepdims=True).tolist()
            on_step(texts[0][0])

    def look_up(self, prompt: list[int], count: int, drafts: int) -> list[int]:
        """Greedy, with the guesses of llama-cpp-python's prompt lookup."""
        guess = LlamaPromptLookupDecoding(max_ngram_size=3, num_pred_tokens=drafts)
        text = [*prompt, int(self.decode([prompt], 0, wanted=1).argmax())]
        while (left := len(prompt) + count - len(text)) > 0:
            rows = [text[-1], *guess(np.array(text)).tolist()][:left]
            drawn = self.decode([rows], len(text) - 1, wanted=len(rows)).argmax(axis=1).tolist()
            kept = 1
            while kept < len(rows) and rows[kept] == drawn[kept - 1]:
                kept += 1
            text += drawn[:kept]
            llama.llama_memory_seq_rm(llama.llama_get_memory(self.context), 0, len(text) - 1, -1)
        return text[len(prompt) :]

    def logits(self, tokens: list[int]) -> NDArray[np.float32]:
        return self.decode([tokens], 0, wanted=len(tokens))
