"""Prints transformers' version and its tokens a second, at f16 and batch 1.

usage: peer_transformers.py MODEL_FOLDER DEVICE TOKENS
"""

import statistics
import sys
import time

import torch
import transformers


def main() -> None:
    folder, device, tokens = sys.argv[1], sys.argv[2], int(sys.argv[3])
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).to(device, torch.float16).eval()
    prompt = torch.zeros((1, 1), dtype=torch.long, device=device)

    def rate() -> float:
        start = time.perf_counter()
        text = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            min_new_tokens=tokens,
            max_new_tokens=tokens,
            pad_token_id=0,
        )
        # Reading the tokens waits for the card.
        return len(text[0, 1:].tolist()) / (time.perf_counter() - start)

    rate()
    print(transformers.__version__, statistics.median(rate() for _ in range(3)))


if __name__ == "__main__":
    main()
