import json
import shutil
from pathlib import Path

from harness import ProgramTest, files_in, sharded, tiny_model


class FindModel(ProgramTest):
    def found(self, name: object, *flags: str) -> str:
        self.model = str(name)
        stderr = self.call("generate", "--dry-run", "--verbose", *flags).stderr
        return stderr.partition("the model is at ")[2].splitlines()[0]

    def place(self, path: str) -> Path:
        shutil.copytree(tiny_model(), self.folder / path)
        return self.folder / path

    def cache(self, root: str, entry: str = "models--openai-community--gpt2") -> Path:
        self.write(f"{root}/{entry}/refs/main", b"c0ffee")
        snapshot = self.folder / root / entry / "snapshots" / "c0ffee"
        snapshot.mkdir(parents=True)
        for blob in self.place(f"{root}/{entry}/blobs").iterdir():
            (snapshot / blob.name).symlink_to(f"../../blobs/{blob.name}")
        return snapshot

    def test_a_path_comes_before_the_models_folder_and_that_before_the_cache(self) -> None:
        snapshot = self.cache(".cache/huggingface/hub")
        self.assertEqual(self.found("gpt2"), str(snapshot))
        for path in ("models/openai-community/gpt2", "models/gpt2", "gpt2"):
            self.place(path)
            self.assertEqual(self.found("gpt2"), path)

    def test_a_file_stands_for_its_folder(self) -> None:
        path = self.place("мои модели") / "model.safetensors"
        self.assertEqual(self.found(path), str(path))

    def test_openai_s_sizes_name_the_same_models(self) -> None:
        for size, name in (("124M", "gpt2"), ("345M", "gpt2-medium"), ("1558M", "gpt2-xl")):
            path = f"elsewhere/openai-community/{name}"
            self.place(path)
            self.assertEqual(self.found(size, "--models_dir", "elsewhere"), path)

    def test_the_cache_is_where_hugging_face_s_variables_say(self) -> None:
        for variable, below in (
            ("XDG_CACHE_HOME", "/huggingface/hub"),
            ("HF_HOME", "/hub"),
            ("HUGGINGFACE_HUB_CACHE", ""),
            ("HF_HUB_CACHE", ""),
        ):
            self.env[variable] = str(self.folder / variable)
            snapshot = self.cache(variable + below)
            self.assertEqual(self.found("gpt2"), str(snapshot))

    def test_a_model_cached_under_its_short_name_is_found(self) -> None:
        snapshot = self.cache(".cache/huggingface/hub", "models--distilgpt2")
        self.assertEqual(self.found("distilbert/distilgpt2"), str(snapshot))
        self.model = "openai-community/distilgpt2"
        self.assertIn("not on this machine", self.call("generate", status=3).stderr)

    def test_a_sharded_snapshot_serves_only_with_every_shard(self) -> None:
        snapshot = self.cache(".cache/huggingface/hub")
        (snapshot / "model.safetensors").unlink()
        for name, content in sharded(files_in(tiny_model())).items():
            (snapshot / name).write_bytes(content)
        self.assertEqual(self.found("gpt2"), str(snapshot))
        (snapshot / "model-00002-of-00002.safetensors").unlink()
        self.assertIn("not on this machine", self.call("generate", status=3).stderr)

    def test_a_snapshot_is_held_against_the_cache_s_list_of_the_repository(self) -> None:
        snapshot = self.cache(".cache/huggingface/hub")
        tree = str(snapshot.parents[1] / "trees" / "c0ffee.json")
        files: dict[str, object] = {name: {} for name in (*files_in(snapshot), "README.md")}
        self.write(tree, json.dumps({"files": files}).encode())
        self.assertEqual(self.found("gpt2"), str(snapshot))
        self.write(tree, json.dumps({"files": files | {"added_tokens.json": {}}}).encode())
        self.assertIn("not on this machine", self.call("generate", status=3).stderr)

    def test_a_snapshot_may_lack_a_vocabulary_only_if_its_repository_does(self) -> None:
        snapshot = self.cache(".cache/huggingface/hub")
        for name in ("vocab.json", "merges.txt"):
            (snapshot / name).unlink()
        self.model = "gpt2"
        self.assertIn("not on this machine", self.call("generate", status=3).stderr)
        for name in ("vocab.json", "tokenizer.json"):
            self.write(str(snapshot.parents[1] / ".no_exist" / "c0ffee" / name), b"")
        self.assertIn(str(snapshot), self.call("generate", status=3).stderr)

    def test_no_other_model_stands_in_for_the_path_that_is_named(self) -> None:
        for path in ("models/empty", "models/dangling", "models/here", "above"):
            self.place(path)
        (self.folder / "empty").mkdir()
        (self.folder / "dangling").symlink_to("gone")
        for self.model in ("empty", "dangling", "./here", "../above"):
            self.assertIn(self.model, self.call("generate", status=3).stderr)
        for flag in ("--model", "--tokenizer", "--base"):
            self.assertIn(f"{flag} is empty", self.call("generate", flag, "", status=2).stderr)

    def test_a_snapshot_without_weights_serves_only_tokenize(self) -> None:
        (self.cache(".cache/huggingface/hub") / "model.safetensors").resolve().unlink()
        self.model = "gpt2"
        self.assertIn("not on this machine", self.call("generate", status=3).stderr)
        self.call("tokenize", "--text", "Hi")

    def test_an_unknown_name_gets_the_paths_tried(self) -> None:
        for self.model in ("novel", "a/b/c"):
            stderr = self.call("generate", status=3).stderr
            self.assertIn(f"tried {self.model}, models/{self.model}", stderr)
            self.assertNotIn("HF_HUB_OFFLINE", stderr)

    def test_a_mistyped_path_is_reported_as_one(self) -> None:
        self.model = "checkpoint/run2"
        self.assertNotIn("the folder", self.call("generate", status=3).stderr)
        self.place("checkpoint/run1")
        first_line = self.call("generate", status=3).stderr.splitlines()[0]
        self.assertIn("the folder checkpoint has no run2", first_line)

    def test_the_user_s_own_broken_folder_is_reported_and_not_replaced(self) -> None:
        (self.place("models/someone/tiny") / "model.safetensors").unlink()
        self.model = "someone/tiny"
        stderr = self.call("generate", status=3).stderr
        self.assertIn("model.safetensors", stderr)
        self.assertNotIn("HF_HUB_OFFLINE", stderr)

    def test_the_vocabulary_may_be_elsewhere(self) -> None:
        expected = self.call("generate", "--seed", 1).stdout
        self.model = self.place("bare")
        (self.model / "vocab.json").unlink()
        self.call("generate", status=3)
        outcome = self.call("generate", "--seed", 1, "--tokenizer", tiny_model())
        self.assertEqual(outcome.stdout, expected)
