from __future__ import annotations

import shutil
from pathlib import Path
from unittest import mock

from harness import BIN, ProgramTest, tiny_model
from mock_hub import Hub

FIXTURES = Path(__file__).resolve().parent.parent / "formats" / "fixtures"
GREEDY = ("--temperature", "0", "--max-tokens", "1", "--ignore-eos", "--precision", "f32", "--json")


def likeliest_first_token(logits: Path) -> int:
    """The recorded logits begin with those after the end of a text."""
    row = [float(logit) for logit in logits.read_text().splitlines()[0].split()]
    return row.index(max(row))


class Formats(ProgramTest):
    def serve(self, repository: str, folder: Path, *names: str) -> None:
        hub = Hub(repository, {name: (folder / name).read_bytes() for name in names}, None)
        self.addCleanup(hub.stop)
        self.env["HF_ENDPOINT"] = hub.front.url
        del self.env["HF_HUB_OFFLINE"]

    def test_a_fine_tune_runs_under_openais_flags_and_the_step_is_told(self) -> None:
        shutil.copytree(FIXTURES / "tensorflow/models", self.folder / "models")
        run = shutil.copytree(FIXTURES / "tensorflow/checkpoint/run1", self.folder / "models/novel")
        with mock.patch.object(self, "command", lambda *words: [BIN / words[0], *words[1:]]):
            outcome = self.call("generate", "--model_name", "novel", *GREEDY)
        self.assertEqual(outcome.record["tokens"], [likeliest_first_token(run / "model-1000.txt")])
        self.assertIn("using model-1000", outcome.stderr)
        self.model = "novel"
        self.assertEqual(self.call("tokenize", "--text", "ba").record, [1, 0])

    def test_a_checkpoint_prefix_is_a_model_here_or_under_the_models_folder(self) -> None:
        shutil.copytree(FIXTURES / "tensorflow/models", self.folder / "models")
        expected = likeliest_first_token(self.folder / "models/tiny/model.ckpt.txt")
        for name in ("models/tiny/model.ckpt", "tiny/model.ckpt"):
            self.model = name
            outcome = self.call("generate", *GREEDY)
            self.assertEqual(outcome.record["tokens"], [expected])

    def test_a_model_of_gpt2s_size_without_a_vocabulary_gets_the_standard_one(self) -> None:
        whole = tiny_model("--vocabulary", "50257", "--width", "3")
        self.model = whole
        sample = ("--prompt", "Hi", "--max-tokens", 5, "--seed", 1)
        expected = self.call("generate", *sample).stdout
        ids = self.call("tokenize", "--text", "Hi").record

        self.model = "bare"
        for name in ("config.json", "model.safetensors"):
            self.write(f"bare/{name}", (whole / name).read_bytes())
        self.assertIn("HF_HUB_OFFLINE", self.call("generate", *sample, status=3).stderr)
        self.serve("openai-community/gpt2", whole, "vocab.json", "merges.txt")
        self.assertIn("downloads nothing", self.call("generate", "--dry-run", status=3).stderr)

        outcome = self.call("generate", *sample)
        self.assertEqual(outcome.stdout, expected)
        self.assertIn("using GPT-2's own", outcome.stderr)
        self.assertEqual(self.call("tokenize", "--text", "Hi").record, ids)
        self.assertEqual(len(list((self.folder / "bare").iterdir())), 2)

    def test_a_repository_without_a_vocabulary_runs_as_its_folder_does(self) -> None:
        whole = tiny_model("--vocabulary", "50257", "--width", "3")
        shutil.copytree(whole, self.folder / "models/openai-community/gpt2")
        self.model = whole
        expected = self.call("tokenize", "--text", "Hi").record
        self.model = "someone/bare"
        self.serve(self.model, whole, "config.json", "model.safetensors")
        self.assertEqual(self.call("tokenize", "--text", "Hi").record, expected)
        self.env["HF_HUB_OFFLINE"] = "1"
        self.assertIn("using GPT-2's own", self.call("generate", *GREEDY).stderr)

    def test_a_repository_with_pytorch_weights_alone_is_downloaded(self) -> None:
        source = FIXTURES / "torch_legacy"
        self.model = "someone/old"
        names = ("config.json", "pytorch_model.bin", "vocab.json", "merges.txt")
        self.serve(self.model, source, *names)
        outcome = self.call("generate", *GREEDY)
        self.assertEqual(outcome.record["tokens"], [likeliest_first_token(source / "logits.txt")])

    def test_a_bad_file_exits_with_3_and_gives_the_file_the_cause_and_the_fix(self) -> None:
        self.model = shutil.copytree(FIXTURES / "torch_zip", self.folder / "clone")
        self.write("clone/pytorch_model.bin", b"version https://git-lfs.github.com/spec/v1\n")
        outcome = self.call("generate", status=3)
        self.assertRegex(outcome.stderr, "pytorch_model.bin is a Git LFS pointer.*git lfs pull")
        self.assertEqual(outcome.stdout, b"")
