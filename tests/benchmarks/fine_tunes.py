"""Tiny fine-tunes, saved by transformers, Trainer and peft in the ways that people save theirs."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import peft
import tokenizers
import torch
import transformers

TEXT = "The old map showed a river,<|user|> and the river showed the way.<|endoftext|>The end"
LINEAR = ["c_attn", "c_proj", "c_fc"]


@dataclass
class Saved:
    """What a case saved, and the model that its author ran. None: transformers reads the folder."""

    path: Path
    model: Any = None
    tokenizer: Any = None
    flags: tuple[object, ...] = ()


def new_tokenizer() -> Any:
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        [TEXT] * 3, vocab_size=280, special_tokens=["<|endoftext|>"], show_progress=False
    )
    backend = tokenizers.Tokenizer.from_str(bpe.to_str())
    return transformers.GPT2TokenizerFast(tokenizer_object=backend)


def randomise(model: Any, deviation: float = 0.2) -> Any:
    """Fresh biases and LoRA factors are zero, which would hide a mix-up."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter), alpha=deviation)
    return model


def new_model(folder: Path, kind: str = "GPT2LMHeadModel", **settings: Any) -> Any:
    """Saves its tokenizer and config in the folder."""
    tokenizer = new_tokenizer()
    tokenizer.save_pretrained(folder)
    sizes = {"n_layer": 3, "n_head": 2, "n_embd": 20, "n_positions": 64}
    tokens = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(**(sizes | tokens | settings))
    config.save_pretrained(folder)
    return randomise(getattr(transformers, kind)(config))


def add_tokens(model: Any, folder: Path, **resize: Any) -> Any:
    tokenizer = new_tokenizer()
    tokenizer.add_special_tokens({"pad_token": "[PAD]", "sep_token": "<|user|>"})
    tokenizer.save_pretrained(folder)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False, **resize)
    return tokenizer


def train(model: Any, folder: Path) -> Path:
    tokenizer = new_tokenizer()
    ids = tokenizer.encode(TEXT)
    arguments = transformers.TrainingArguments(
        str(folder), max_steps=2, save_steps=2, learning_rate=0.05, use_cpu=True, disable_tqdm=True
    )
    data = [{"input_ids": ids, "labels": ids}]
    trainer = transformers.Trainer(
        model,
        arguments,
        transformers.default_data_collator,
        train_dataset=data,
        processing_class=tokenizer,
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return folder / "checkpoint-2"


def whole(folder: Path, dtype: Any = torch.float32, shard: str = "1GB", **settings: Any) -> Saved:
    new_model(folder, **settings).to(dtype).save_pretrained(folder, max_shard_size=shard)
    return Saved(folder)


def resized(folder: Path) -> Saved:
    model = new_model(folder)
    add_tokens(model, folder, pad_to_multiple_of=64)
    model.save_pretrained(folder)
    return Saved(folder)


def head_differs(folder: Path) -> Saved:
    model = new_model(folder)
    state = model.state_dict()
    state["lm_head.weight"] = state["lm_head.weight"].clone()
    state["lm_head.weight"][101, -1] += 1
    torch.save(state, folder / "pytorch_model.bin")
    return Saved(folder)


def value_head(folder: Path) -> Saved:
    """As trl saves its AutoModelForCausalLMWithValueHead."""
    model = new_model(folder)
    head = torch.nn.Linear(20, 1).state_dict(prefix="v_head.summary.")
    model.save_pretrained(folder, state_dict=model.state_dict() | head)
    return Saved(folder)


def state_dict(folder: Path, prefix: str = "", crc: bool = True, **how: Any) -> Saved:
    model = new_model(folder)
    torch.serialization.set_crc32_options(crc)
    torch.save(model.state_dict(prefix=prefix), folder / "pytorch_model.bin", **how)
    torch.serialization.set_crc32_options(True)
    return Saved(folder, model)


def training_state(folder: Path, key: str, other: str = "") -> Saved:
    """As a training script saves it, with a second model under the other key."""
    model = new_model(folder)
    state = {other: new_model(folder).state_dict()} if other else {}
    optimizer = torch.optim.AdamW(model.parameters()).state_dict()
    torch.save(state | {key: model.state_dict(), "optimizer": optimizer}, folder / "last.pt")
    return Saved(folder / "last.pt", model, new_tokenizer())


def saved_base(folder: Path, **settings: Any) -> Any:
    whole(folder, **settings)
    return transformers.GPT2LMHeadModel.from_pretrained(folder)


def with_lora(base: Any, **settings: Any) -> Any:
    defaults = {"r": 4, "lora_alpha": 6, "task_type": "CAUSAL_LM"}
    return randomise(peft.get_peft_model(base, peft.LoraConfig(**(defaults | settings))))


def lora(
    folder: Path, place: str = "adapter", tied: bool = True, safe: bool = True, **settings: Any
) -> Saved:
    model = with_lora(saved_base(folder / "base", tie_word_embeddings=tied), **settings)
    model.save_pretrained(folder / place, safe_serialization=safe)
    return Saved(folder / place, model, new_tokenizer())


def lora_moved_base(folder: Path) -> Saved:
    saved = lora(folder)
    saved.flags = ("--base", (folder / "base").rename(folder / "moved"))
    return saved


def lora_resized(folder: Path, **settings: Any) -> Saved:
    base = saved_base(folder / "base")
    add_tokens(base, folder / "adapter")
    model = with_lora(base, **settings)
    model.save_pretrained(folder / "adapter")
    return Saved(folder / "adapter", model)


def lora_unmerged(folder: Path, **settings: Any) -> Saved:
    model = with_lora(new_model(folder), **settings)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    model.peft_config["default"].save_pretrained(folder)
    return Saved(folder, model)


def lora_by_transformers(folder: Path) -> Saved:
    model = saved_base(folder / "base")
    model.add_adapter(peft.LoraConfig(target_modules=LINEAR))
    randomise(model).save_pretrained(folder / "adapter")
    return Saved(folder / "adapter", model, new_tokenizer())


def lora_trained(folder: Path) -> Saved:
    model = with_lora(saved_base(folder / "base"))
    return Saved(train(model, folder / "run"), model)


def lora_merged(folder: Path) -> Saved:
    model = with_lora(new_model(folder))
    copy.deepcopy(model).merge_and_unload().save_pretrained(folder)
    return Saved(folder, model)


def other_adapter(folder: Path, config: Any) -> Saved:
    peft.get_peft_model(saved_base(folder / "base"), config).save_pretrained(folder / "adapter")
    return Saved(folder / "adapter")


Case = Callable[[Path], Saved]
EMBEDDINGS = ["wte", "lm_head"]

RUNS: dict[str, Case] = {
    "safetensors": whole,
    "shards": partial(whole, shard="20KB"),
    "F16": partial(whole, dtype=torch.float16),
    "BF16": partial(whole, dtype=torch.bfloat16),
    "untied head": partial(whole, tie_word_embeddings=False),
    "ReLU, n_inner": partial(whole, activation_function="relu", n_inner=33),
    "scaled by layer": partial(
        whole, scale_attn_by_inverse_layer_idx=True, reorder_and_upcast_attn=True
    ),
    "unscaled attention": partial(whole, scale_attn_weights=False, layer_norm_epsilon=0.01),
    "GPT2Model": partial(whole, kind="GPT2Model"),
    "double heads": partial(whole, kind="GPT2DoubleHeadsModel"),
    "sequence classifier": partial(whole, kind="GPT2ForSequenceClassification", num_labels=3),
    "token classifier": partial(whole, kind="GPT2ForTokenClassification"),
    "question answering": partial(whole, kind="GPT2ForQuestionAnswering"),
    "value head": value_head,
    "added tokens": resized,
    "tied, but one value differs": head_differs,
    "torch": state_dict,
    "torch, legacy": partial(state_dict, _use_new_zipfile_serialization=False),
    "torch, no checksums": partial(state_dict, crc=False),
    "torch, Opacus' prefix": partial(state_dict, prefix="_module."),
    "torch, under any key": partial(training_state, key="net"),
    "torch, beside a moving average": partial(training_state, key="model", other="ema"),
    "Trainer": lambda folder: Saved(train(new_model(folder), folder)),
    "LoRA": lora,
    "LoRA, .bin": partial(lora, safe=False),
    "LoRA, beside its base": partial(lora, place="base"),
    "LoRA, --base": lora_moved_base,
    "LoRA, all-linear": partial(lora, target_modules="all-linear", fan_in_fan_out=True),
    "LoRA, rank-stabilized": partial(lora, target_modules=LINEAR, use_rslora=True),
    "LoRA, patterns": partial(
        lora,
        target_modules=LINEAR,
        rank_pattern={"mlp.c_proj": 2, r"^transformer\.h\.[01]\.attn.c_attn": 7},
        alpha_pattern={r"h\.2\..*": 1.5, "proj": 99},
    ),
    "LoRA, regular expression": partial(lora, target_modules=r".*\.(0|2)\.(?!mlp)\w+\.c_\w{4}"),
    "LoRA, some layers": partial(
        lora, target_modules=LINEAR, layers_to_transform=[0, 2], exclude_modules=["0.mlp.c_fc"]
    ),
    "LoRA, wte and wpe": partial(lora, target_modules=["wte", "wpe"]),
    "LoRA, lm_head": partial(lora, target_modules=["lm_head"]),
    "LoRA, wte and lm_head": partial(lora, target_modules=EMBEDDINGS),
    "LoRA, untied base": partial(lora, tied=False, target_modules=EMBEDDINGS),
    "LoRA, tied factors": partial(lora, target_modules=EMBEDDINGS, ensure_weight_tying=True),
    "LoRA, nothing tied": partial(lora, target_modules=["wte"], ensure_weight_tying=True),
    "LoRA, wte saved, not tied": partial(lora, modules_to_save=["wte"], ensure_weight_tying=True),
    "LoRA, saved wte": partial(lora, modules_to_save=["wte"]),
    "LoRA, saved head and norms": partial(lora, modules_to_save=["lm_head", "ln_f", "ln_1"]),
    "LoRA, saved mlp": partial(lora, modules_to_save=["mlp"]),
    "LoRA, saved and tied": partial(lora, modules_to_save=EMBEDDINGS, ensure_weight_tying=True),
    "LoRA, all biases": partial(lora, bias="all"),
    "LoRA, its own biases": partial(lora, bias="lora_only"),
    "LoRA, lora_bias": partial(lora, lora_bias=True),
    "LoRA, resized": lora_resized,
    "LoRA, resized and saved": partial(lora_resized, modules_to_save=EMBEDDINGS),
    "LoRA, resized, head saved": partial(lora_resized, modules_to_save=["lm_head"]),
    "LoRA, resized and targeted": partial(lora_resized, target_modules=EMBEDDINGS),
    "LoRA, unmerged state dict": partial(lora_unmerged, target_modules=[*LINEAR, "wte"]),
    "LoRA, unmerged, saved": partial(lora_unmerged, modules_to_save=["lm_head", "mlp"]),
    "LoRA, add_adapter": lora_by_transformers,
    "LoRA, Trainer": lora_trained,
    "LoRA, merged by peft": lora_merged,
}

PROMPTS = {"task_type": "CAUSAL_LM", "num_virtual_tokens": 3}

# By the name that the error must give.
REFUSED: dict[str, Case] = {
    "both teacher and student": partial(training_state, key="student", other="teacher"),
    "use_dora": partial(lora, use_dora=True),
    "pissa": partial(lora, init_lora_weights="pissa", fan_in_fan_out=True),
    "trainable_token_indices": partial(lora, trainable_token_indices=[1, 2]),
    "IA3": partial(other_adapter, config=peft.IA3Config(task_type="CAUSAL_LM")),
    "PREFIX_TUNING": partial(other_adapter, config=peft.PrefixTuningConfig(**PROMPTS)),
    "PROMPT_TUNING": partial(other_adapter, config=peft.PromptTuningConfig(**PROMPTS)),
    "add_cross_attention": partial(whole, add_cross_attention=True),
}
