"""Records transformers' results, in float64, for the tiny models of reference_test.cpp.

Run it after a change to write_model, with torch and transformers installed:

    python tests/reference/make_fixtures.py build/bin/make_model
"""

import argparse
import math
import subprocess
import tempfile
from pathlib import Path

import torch
from transformers import GPT2LMHeadModel

FIXTURES = Path(__file__).parent / "fixtures"
POSITIONS = 21
STRIDE = 13

MAKE_MODEL_FLAGS = {
    "default": "",
    "options": """
        --layers 3 --heads 5 --width 35 --inner-width 53 --head untied --dtype f16
        --config activation_function="gelu"
        --config layer_norm_epsilon=0.01
        --config scale_attn_weights=false
        --config scale_attn_by_inverse_layer_idx=true
    """,
    "relu": '--config activation_function="relu" --dtype bf16',
    "hidden": "--layers 3",
}


def record(folder: str, hidden: bool) -> str:
    """A line for each token: its logits or, with `hidden`, its entropy and its hidden states."""
    model = GPT2LMHeadModel.from_pretrained(
        folder, dtype=torch.float64, attn_implementation="eager"
    )
    tokens = [(299 + 97 * position) % model.config.vocab_size for position in range(POSITIONS)]
    with torch.inference_mode():
        output = model(torch.tensor([tokens]), output_hidden_states=True)
    rows = output.logits[0, :, ::STRIDE]
    if hidden:
        bits = torch.special.entr(output.logits[0].softmax(-1)).sum(-1, keepdim=True) / math.log(2)
        rows = torch.cat([bits, *(layer[0, :, ::STRIDE] for layer in output.hidden_states)], dim=1)
    return "".join(
        f"{token} {' '.join(f'{value:.6f}' for value in row)}\n"
        for token, row in zip(tokens, rows.tolist(), strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("make_model", type=Path)
    make_model = parser.parse_args().make_model
    for name, flags in MAKE_MODEL_FLAGS.items():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([make_model, folder, *flags.split()], check=True)
            (FIXTURES / f"{name}.txt").write_text(record(folder, hidden=name == "hidden"))


if __name__ == "__main__":
    main()
