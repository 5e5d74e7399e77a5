"""The work that every engine is timed on, and the targets that libgpt2 is held to."""

from dataclasses import dataclass

CONTEXT = 1024
# The name of each peer's file, and of the peer.
PEERS = {
    "llama": "llama.cpp",
    "ctranslate2": "CTranslate2",
    "onnx": "ONNX Runtime",
    "transformers": "transformers",
    "tiktoken": "tiktoken",
}
ENGINES = ("llama", "ctranslate2", "onnx", "transformers")


# Drafts and the bound on the head gain more on some texts than on others, so these vary in kind.
PROMPTS = (
    "The lighthouse keeper climbed to the top of",
    "Researchers who study deep-sea corals reported that",
    '"I never asked for this," she said, and',
    "The city council voted on Tuesday to",
    "To make a good loaf of bread, you first",
    "The game's second level opens in a ruined",
    "Thank you for your letter of last week. We",
    "Interest rates rose again in March, which",
)


@dataclass(frozen=True)
class Workload:
    kind: str  # As our bench program's --work names it.
    prompt_tokens: int
    tokens: int = 0  # Timed for each request, after the one that comes with the prompt.
    batch_size: int = 1
    greedy: bool = False  # Then the peers draft too, by prompt lookup.

    @property
    def positions(self) -> int:
        return self.prompt_tokens + self.tokens


# libgpt2 samples from real prompts. Without prompt lookup a peer's speed does not depend on the
# text, so it takes the likeliest tokens, which costs it less, after random ones.
WORKLOADS = {
    "generation": Workload("generation", prompt_tokens=8, tokens=128),
    "greedy": Workload("generation", prompt_tokens=16, tokens=128, greedy=True),
    "late": Workload("late", prompt_tokens=CONTEXT - 128, tokens=128),
    "prompt": Workload("prompt", prompt_tokens=512),
    "batch": Workload("generation", prompt_tokens=8, tokens=128, batch_size=16),
    "scoring": Workload("scoring", prompt_tokens=CONTEXT),
}


@dataclass(frozen=True)
class Row:
    """A line of the headline table. Rows of the same race share its rounds."""

    work: str  # As --work names it.
    title: str
    race: str  # One of WORKLOADS, "first-token" or "tokenizing".
    our_mode: str = "int8"
    peers: tuple[str, ...] = ENGINES
    precision: str = ""  # Of the peers' modes. Empty for any.
    gated: bool = True  # Whether the rival must pass the fidelity gate.
    least_ratio: float = 0
    limit: str = ""  # "read" or "multiply".
    least_share: float = 0


# fmt: off
ROWS = [
    Row("generation", "sampled generation, int8, 128 tokens", "generation", limit="read"),
    Row("generation", "the same, against llama.cpp at any fidelity", "generation",
        peers=("llama",), gated=False, least_ratio=3),
    Row("generation", "the same without drafts", "generation", our_mode="int8, no drafts",
        limit="read"),
    Row("late", "sampled generation at positions 896-1,023", "late", least_ratio=2.7, limit="read"),
    Row("greedy", "greedy generation, against prompt lookup", "greedy",
        peers=("llama", "transformers"), gated=False, least_ratio=2),
    Row("prompt", "512-token prompt, int8", "prompt",
        least_ratio=1.5, limit="multiply", least_share=0.7),
    Row("batch", "sampled generation, int8, batch 16", "batch", least_ratio=3),
    Row("scoring", "scoring 1,024-token texts, f32", "scoring", our_mode="f32",
        peers=("transformers",), least_ratio=1.7, limit="multiply", least_share=0.75),
    Row("f16", "sampled generation, f16", "generation", our_mode="f16",
        precision="f16", least_ratio=1.4, limit="read", least_share=0.8),
    Row("f32", "sampled generation, f32", "generation", our_mode="f32",
        precision="f32", least_ratio=1.4, limit="read", least_share=0.8),
    Row("first-token", "first token from Hugging Face's file", "first-token",
        peers=("transformers",), least_ratio=10),
    Row("first-token", "first token from a converted file", "first-token",
        our_mode="int8, converted", gated=False),
    Row("tokenizing", "tokenizing WikiText-2, one thread", "tokenizing", our_mode="",
        peers=("tiktoken",), least_ratio=1),
]
# fmt: on
