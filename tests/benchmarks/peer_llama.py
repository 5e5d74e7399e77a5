"""llama.cpp at Q8_0, through its C API. Only llama_decode is timed: sampling costs it nothing."""

import ctypes
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import gguf
import llama_cpp as llama
import numpy as np
from project import BUILD, report_progress
from safetensors.numpy import load_file
from workloads import Contender, Workload

# llama.cpp keeps the pointer, so this must live as long as the process.
DISCARD_LOG = llama.llama_log_callback(lambda _level, _text, _data: None)
ATTENTIONS = {"flash attention": True, "plain attention": False}


def write_gguf(folder: Path, target: Path) -> None:
    """At f32."""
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


def quantise(source: Path, target: Path) -> None:
    settings = llama.llama_model_quantize_default_params()
    settings.ftype = llama.LLAMA_FTYPE_MOSTLY_Q8_0
    if llama.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(settings)) != 0:
        sys.exit(f"error: llama.cpp cannot quantise {source}")


class Session:
    """A loaded model with a context just large enough for the workload."""

    def __init__(self, file: Path, work: Workload, threads: int, flash: bool, unified: bool):
        self.model = llama.llama_model_load_from_file(
            bytes(file), llama.llama_model_default_params()
        )
        if not self.model:
            sys.exit(f"error: llama.cpp cannot load {file}; remove it and try again")
        settings = llama.llama_context_default_params()
        settings.n_ctx = work.batch_size * (work.prompt_tokens + work.tokens)
        settings.n_seq_max = work.batch_size
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash)
        settings.kv_unified = unified
        self.context = llama.llama_init_from_model(self.model, settings)
        self.batch = llama.llama_batch_init(work.batch_size * work.prompt_tokens, 0, 1)
        self.vocabulary: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self.model))

    def close(self) -> None:
        llama.llama_batch_free(self.batch)
        llama.llama_free(self.context)
        llama.llama_model_free(self.model)

    def decode(self, texts: list[list[int]], position: int) -> float:
        """Adds tokens to each sequence, with logits for its last. Returns the seconds taken."""
        row = 0
        for sequence, tokens in enumerate(texts):
            for offset, token in enumerate(tokens):
                self.batch.token[row] = token
                self.batch.pos[row] = position + offset
                self.batch.n_seq_id[row] = 1
                self.batch.seq_id[row][0] = sequence
                self.batch.logits[row] = offset == len(tokens) - 1
                row += 1
        self.batch.n_tokens = row
        start = time.perf_counter()
        if llama.llama_decode(self.context, self.batch) != 0:
            sys.exit("error: llama_decode failed")
        llama.llama_synchronize(self.context)
        return time.perf_counter() - start

    def top_token(self) -> int:
        logits = llama.llama_get_logits_ith(self.context, -1)
        return int(np.ctypeslib.as_array(logits, (self.vocabulary,)).argmax())

    def forget(self) -> None:
        llama.llama_memory_clear(llama.llama_get_memory(self.context), True)


def greedy_tokens(file: Path, prompt: list[int], count: int, threads: int) -> list[int]:
    work = Workload("check", "generation", len(prompt), count)
    with closing(Session(file, work, threads, flash=False, unified=False)) as session:
        session.decode([prompt], 0)
        tokens = [session.top_token()]
        while len(tokens) < count:
            session.decode([tokens[-1:]], len(prompt) + len(tokens) - 1)
            tokens.append(session.top_token())
        return tokens


def time_round(file: Path, work: Workload, threads: int, flash: bool, unified: bool) -> float:
    with closing(Session(file, work, threads, flash, unified)) as session:
        draw = partial(random.Random(1).choices, range(session.vocabulary))

        def decode(count: int, position: int) -> float:
            return session.decode([draw(k=count) for _ in range(work.batch_size)], position)

        # The warm-up touches every weight, and every buffer that the timed part will use.
        decode(work.prompt_tokens if work.tokens == 0 else 1, 0)
        session.forget()

        prompt_seconds = decode(work.prompt_tokens, 0)
        if work.tokens == 0:
            return work.batch_size * work.prompt_tokens / prompt_seconds
        seconds = sum(decode(1, work.prompt_tokens + step) for step in range(work.tokens))
        return work.batch_size * work.tokens / seconds


class Llama:
    name = "llama.cpp Q8_0"

    def __init__(self, folder: Path, threads: int, prompt: list[int], continuation: list[int]):
        """Converts the model once. Before it is quantised, it must give the greedy continuation."""
        llama.llama_log_set(DISCARD_LOG, None)
        llama.llama_backend_init()
        self.threads = threads
        self.file = BUILD / "peers" / f"gpt2-with-vocabulary-q8_0-{llama.__version__}.gguf"
        if self.file.exists():
            return
        report_progress(f"writing {self.file}")
        self.file.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.file.parent) as scratch:
            exact, quantised = Path(scratch) / "f32.gguf", Path(scratch) / "q8_0.gguf"
            write_gguf(folder, exact)
            tokens = greedy_tokens(exact, prompt, len(continuation), threads)
            if tokens != continuation:
                sys.exit(f"error: at f32 llama.cpp gives {tokens}, and libgpt2 {continuation}")
            quantise(exact, quantised)
            quantised.rename(self.file)

    def describe(self) -> str:
        """Names the instruction sets, since a build without them is no fair peer."""
        features = llama.llama_print_system_info().decode().strip(" |")
        return f"llama-cpp-python {llama.__version__}, {features}"

    def first_token_commands(self, prompt: str) -> dict[str, list[object]]:
        """Builds a C program on the same library, and gives the ways to run it."""
        package = Path(llama.__file__).parent
        program = self.file.parent / "llama_first_token"
        source = Path(__file__).with_name("llama_first_token.c")
        headers, libraries = package.parent / "include", package / "lib"
        linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama"]
        compiler = [os.getenv("CC") or "cc", "-O2", "-w", f"-I{headers}"]
        subprocess.run([*compiler, str(source), *linking, "-o", str(program)], check=True)
        return {
            attention: [program, self.file, prompt, self.threads, int(flash)]
            for attention, flash in ATTENTIONS.items()
        }

    def contenders(self, work: Workload) -> dict[str, Contender]:
        """The settings that may be its fastest."""
        caches = {"": False, ", unified cache": True} if work.batch_size > 1 else {"": False}
        return {
            attention + cache: partial(time_round, self.file, work, self.threads, flash, unified)
            for attention, flash in ATTENTIONS.items()
            for cache, unified in caches.items()
        }
