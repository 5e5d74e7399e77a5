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


@dataclass(frozen=True)
class Workload:
    kind: str  # As our bench program's --work names it.
    prompt_tokens: int
    tokens: int = 0  # Timed for each request, after the one that comes with the prompt.
    batch_size: int = 1

    @property
    def positions(self) -> int:
        return self.prompt_tokens + self.tokens


# bench generates after a prompt of one token, and its late run ends where the context does.
WORKLOADS = {
    "generation": Workload("generation", prompt_tokens=1, tokens=128),
    "late": Workload("late", prompt_tokens=CONTEXT - 128, tokens=128),
    "prompt": Workload("prompt", prompt_tokens=512),
    "batch": Workload("generation", prompt_tokens=1, tokens=128, batch_size=16),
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
    Row("generation", "generation, int8, 128 tokens", "generation",
        least_ratio=1.8, limit="read", least_share=0.85),
    Row("generation", "the same, against llama.cpp", "generation",
        peers=("llama",), least_ratio=2),
    Row("late", "generation at positions 896-1,023", "late",
        least_ratio=2, limit="read", least_share=0.8),
    Row("prompt", "512-token prompt, int8", "prompt",
        least_ratio=1.5, limit="multiply", least_share=0.65),
    Row("batch", "generation, int8, batch 16", "batch",
        least_ratio=2.3),
    Row("scoring", "scoring 1,024-token texts, f32", "scoring", our_mode="f32",
        peers=("transformers",), least_ratio=1.3, limit="multiply", least_share=0.75),
    Row("f16", "generation, f16", "generation", our_mode="f16",
        precision="f16", least_ratio=1.4, limit="read", least_share=0.8),
    Row("f32", "generation, f32", "generation", our_mode="f32",
        precision="f32", least_ratio=1.4, limit="read", least_share=0.8),
    Row("first-token", "first token from Hugging Face's file", "first-token",
        peers=("transformers",), least_ratio=10),
    Row("first-token", "first token from a converted file", "first-token",
        our_mode="int8, converted", gated=False),
    Row("tokenizing", "tokenizing WikiText-2, one thread", "tokenizing", our_mode="",
        peers=("tiktoken",), least_ratio=1),
]
# fmt: on
