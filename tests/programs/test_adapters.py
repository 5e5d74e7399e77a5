"""How the programs find the base of a LoRA adapter."""

from __future__ import annotations

import json
import shutil
import struct

from harness import ProgramTest, files_in, safetensors, tiny_model
from mock_hub import Hub


def adapter_for(base: str | None) -> dict[str, bytes]:
    width = json.loads((tiny_model() / "config.json").read_bytes())["n_embd"]
    factor = struct.pack(f"<{width}f", *(n % 3 - 1 for n in range(width)))
    module = "base_model.model.transformer.h.0.attn.c_attn"
    tensors = {
        f"{module}.lora_A.weight": ([1, width], factor),
        f"{module}.lora_B.weight": ([3 * width, 1], 3 * factor),
    }
    config = {"peft_type": "LORA", "r": 1, "lora_alpha": 1, "target_modules": ["h.0.attn.c_attn"]}
    config |= {"fan_in_fan_out": True, "base_model_name_or_path": base}
    return {
        "adapter_config.json": json.dumps(config).encode(),
        "adapter_model.safetensors": safetensors(tensors),
    }


class Adapters(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.of_base = self.logprob()
        self.model = self.folder_with(files_in(tiny_model()) | adapter_for(None), "together")
        self.merged = self.logprob()
        self.assertNotEqual(self.merged, self.of_base)

    def folder_with(self, files: dict[str, bytes], name: str = "adapter") -> str:
        for file, content in files.items():
            self.write(f"{name}/{file}", content)
        return name

    def logprob(self, *flags: object) -> float:
        return float(self.call("score", "--text", "a cat", "--json", *flags).record["logprob"])

    def test_an_adapter_and_its_base_are_both_downloaded_by_name(self) -> None:
        hub = Hub("someone/tuned", adapter_for("gpt2"))
        hub.others["openai-community/gpt2"] = Hub("openai-community/gpt2", files_in(tiny_model()))
        for server in (hub, *hub.others.values()):
            self.addCleanup(server.stop)
        online = self.env | {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": hub.front.url}
        ids = self.call("tokenize", "--text", "Hi").record
        self.model = "someone/tuned"
        offline = self.env
        for self.env in (online, offline):
            self.assertEqual(self.call("tokenize", "--text", "Hi").record, ids)
            self.assertEqual(self.logprob(), self.merged)

    def test_a_base_that_is_not_found_is_named_with_the_flag_for_another(self) -> None:
        for base in ("/the/author/base", "someone/base", None):
            self.model = self.folder_with(adapter_for(base))
            for program in ("generate", "tokenize"):
                flag = "--prompt" if program == "generate" else "--text"
                stderr = self.call(program, flag, "Hi", status=3).stderr
                self.assertIn("--base", stderr)
                self.assertIn(base or "names no base", stderr)

    def test_every_program_takes_the_base_that_is_given_over_the_one_that_is_named(self) -> None:
        shutil.copytree(tiny_model(), self.folder / "models/mine")
        ids = self.call("tokenize", "--text", "the other").record
        sample = self.call("generate", "--seed", 1).stdout
        other = tiny_model("--vocabulary", "257", "--seed", "2")
        self.model = self.folder_with(adapter_for(str(other)))
        base = ("--base", "mine")
        self.assertEqual(self.logprob(*base), self.merged)
        self.assertEqual(self.call("generate", "--seed", 1, *base).stdout, sample)
        self.assertEqual(self.call("tokenize", "--text", "the other", *base).record, ids)
        self.call("bench", "--work=prompt", "--rounds=1", "--no-limits", *base)
        self.call("convert", "--precision=f32", "--output=one.safetensors", *base)
        self.model = "one.safetensors"
        self.assertEqual(self.logprob(), self.merged)

    def test_verbose_tells_where_the_adapter_came_from(self) -> None:
        flags = ("--max-tokens", 1, "--verbose")
        self.assertIn("LoRA adapter of together", self.call("generate", *flags).stderr)
