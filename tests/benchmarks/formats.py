"""Checks tiny fine-tunes against transformers and peft, then real GPT-2 in each format."""

import json
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from fine_tunes import REFUSED, RUNS, TEXT, Saved
from project import real_model, run_program
from transformers import AutoTokenizer, GPT2LMHeadModel, logging

PROMPT = "Alan Turing theorized that computers would one day become"
PUBLISHED = " the most powerful machines on the planet."
# In nats, for one token. f32's rounding stays far below it.
TOLERANCE = 1e-4


def scores_of(model: Path, *flags: object) -> Any:
    asked = ("--text", TEXT, "--precision", "f32", "--json")
    return json.loads(run_program("score", "--model", model, *flags, *asked))


def compare(saved: Saved, converted: Path) -> str:
    """Returns what differs from the author's own run, or between the folder and its conversion."""
    model = saved.model or GPT2LMHeadModel.from_pretrained(saved.path)
    ids = (saved.tokenizer or AutoTokenizer.from_pretrained(saved.path)).encode(TEXT)
    with torch.no_grad():
        logits = model.double().eval()(input_ids=torch.tensor([ids])).logits[0]
    expected = logits.log_softmax(-1)[range(len(ids) - 1), ids[1:]].tolist()

    ours = scores_of(saved.path, *saved.flags)
    if ours["tokens"] != ids:
        return f"the ids are {ours['tokens']}, not {ids}"
    distance = max(abs(a - b) for a, b in zip(ours["logprobs"][1:], expected, strict=True))
    if distance > TOLERANCE:
        return f"a log-probability is {distance:.2g} off"
    source = ("--model", saved.path, *saved.flags)
    run_program("convert", *source, "--precision", "f32", "--output", converted)
    return "" if scores_of(converted) == ours else "its converted file gives other scores"


def check_fine_tunes() -> bool:
    warnings.simplefilter("ignore")
    logging.set_verbosity(logging.ERROR)
    logging.disable_progress_bar()
    passed = True
    for name, save in (RUNS | REFUSED).items():
        torch.manual_seed(1)
        with tempfile.TemporaryDirectory() as folder:
            saved = save(Path(folder) / "model")
            try:
                if name in RUNS:
                    fault = compare(saved, Path(folder) / "converted.safetensors")
                else:
                    fault = f"it runs: {scores_of(saved.path)}"
            except SystemExit as error:
                fault = "" if name in REFUSED and name in str(error) else str(error)
        passed = passed and not fault
        verdict = "FAILED" if fault else "ok" if name in RUNS else "ok, refused"
        print(f"{verdict}: {name} {fault}".strip())
    return passed


def save_nanogpt(model: Any, folder: Path) -> None:
    """With torch's Linear layers and a padded vocabulary."""
    state = {
        f"_orig_mod.{name}": tensor.T.contiguous()
        if ".h." in name and tensor.dim() == 2
        else tensor
        for name, tensor in model.state_dict().items()
    }
    padded = torch.nn.functional.pad(model.lm_head.weight.detach(), (0, 0, 0, 47))
    state["_orig_mod.transformer.wte.weight"] = state["_orig_mod.lm_head.weight"] = padded
    sizes = {"n_layer": 12, "n_head": 12, "n_embd": 768, "block_size": 1024, "vocab_size": 50304}
    torch.save({"model": state, "model_args": sizes | {"bias": True}}, folder / "ckpt.pt")
    (folder / "config.json").unlink()


def save_torch(state: dict[str, Any], folder: Path, as_zip: bool = True) -> None:
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=as_zip)


def column_major(model: Any) -> dict[str, Any]:
    state = model.transformer.state_dict()
    return {name: tensor.t().contiguous().t() for name, tensor in state.items()}


# Each with whether it keeps every bit of the arithmetic. nanoGPT's GELU is another.
FORMATS: dict[str, tuple[bool, Callable[[Any, Path], object]]] = {
    "safetensors, in shards": (True, lambda m, to: m.save_pretrained(to, max_shard_size="200MB")),
    "torch, zip": (True, lambda m, to: save_torch(m.state_dict(), to)),
    "torch, legacy": (True, lambda m, to: save_torch(m.state_dict(), to, as_zip=False)),
    "torch, column-major": (True, lambda m, to: save_torch(column_major(m), to)),
    "nanoGPT": (False, save_nanogpt),
    "safetensors, F16": (False, lambda m, to: m.half().save_pretrained(to)),
    "safetensors, BF16": (False, lambda m, to: m.bfloat16().save_pretrained(to)),
}


def results(model: Path) -> tuple[str, list[float]]:
    """The text at f32, and the scores at int8."""
    greedy = ("--temperature", 0, "--max-tokens", 8, "--precision", "f32", "--json")
    text = run_program("generate", "--model", model, "--prompt", PROMPT, *greedy)
    scores = run_program("score", "--model", model, "--text", PROMPT, "--precision=int8", "--json")
    return json.loads(text)["text"], json.loads(scores)["logprobs"]


def check_real_model() -> bool:
    original = real_model("gpt2")
    _, original_scores = results(original)

    failed = False
    for name, (exact, save) in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            for file in ("config.json", "vocab.json", "merges.txt"):
                shutil.copyfile(original / file, Path(folder) / file)
            save(GPT2LMHeadModel.from_pretrained(original), Path(folder))
            text, scores = results(Path(folder))
        same = scores == original_scores
        passed = text == PUBLISHED and (same or not exact)
        failed = failed or not passed
        print(f"{'ok' if passed else 'FAILED'}: {name}: {text!r}; the original's scores: {same}")
    return not failed


def main() -> int:
    return int(not all([check_fine_tunes(), check_real_model()]))


if __name__ == "__main__":
    sys.exit(main())
