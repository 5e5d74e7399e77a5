from __future__ import annotations

import json
import resource
import shutil
import signal
import ssl
import subprocess
import threading
import time
import unittest
from dataclasses import replace

from harness import BIN, PATIENCE_SECONDS, Outcome, ProgramTest, files_in, sharded, tiny_model
from mock_hub import Hub, Reply, Request

WEIGHTS = "model.safetensors"
VOCABULARY_FILES = {"config.json", "vocab.json", "merges.txt"}
# With the tiny model's 300 tokens, these give "<|user|>" an id of its own.
ADDED_TOKEN = {
    "added_tokens.json": b'{"<|user|>": 300}',
    "special_tokens_map.json": b'{"additional_special_tokens": ["<|user|>"]}',
}
SAMPLE = ("--prompt", "Hi", "--max-tokens", 5, "--seed", 1)


class Download(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.files = files_in(tiny_model())
        self.model = "someone/tiny"
        self.target = self.folder / "models" / self.model
        self.draft = self.target / f"{WEIGHTS}.part"
        self.start_hub()
        del self.env["HF_HUB_OFFLINE"]

    def start_hub(self, tls: ssl.SSLContext | None = None) -> None:
        self.hub = Hub(str(self.model), self.files, tls)
        self.addCleanup(self.hub.stop)
        self.env["HF_ENDPOINT"] = self.hub.front.url + "/"

    def generate(self, status: int = 0) -> Outcome:
        return self.call("generate", *SAMPLE, status=status)

    def on_disk(self) -> dict[str, bytes]:
        return files_in(self.target)

    def ranges(self) -> list[str | None]:
        return [request.range for request in self.hub.storage.requests]

    def stall_weights(self) -> threading.Event:
        release = threading.Event()
        self.addCleanup(release.set)
        self.hub.storage.spoil = lambda _, reply: replace(reply, cut_at=50_000, hold=release)
        return release

    def wait_for_draft(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.draft.exists() or self.draft.stat().st_size == 0:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_a_model_is_downloaded_once_and_runs_as_its_source_does(self) -> None:
        first = self.generate()
        self.assertEqual(self.on_disk(), self.files)
        self.assertIn("downloading someone/tiny", first.stderr)
        self.hub.front.requests.clear()
        self.assertEqual(self.generate().stdout, first.stdout)
        self.assertEqual(self.hub.front.requests, [])
        self.model = tiny_model()
        self.assertEqual(self.generate().stdout, first.stdout)

    @unittest.skipUnless((BIN / "gpt2-generate").exists(), "GPT2_INSTALL is off")
    def test_an_installed_program_downloads_into_the_users_cache(self) -> None:
        for cache, variables in (
            (self.folder / ".cache", {}),
            (self.folder / "other", {"XDG_CACHE_HOME": str(self.folder / "other")}),
        ):
            self.env.update(variables)
            self.call("gpt2-generate", *SAMPLE)
            self.target = cache / "libgpt2" / "models" / self.model
            self.assertEqual(self.on_disk(), self.files)
        self.assertFalse((self.folder / "models").exists())

    def test_tokenize_fetches_the_vocabulary_and_the_rest_comes_from_the_same_commit(self) -> None:
        self.call("tokenize", "--text", "Hi")
        self.assertEqual(set(self.on_disk()), VOCABULARY_FILES)
        self.hub.push(self.files | {WEIGHTS: b"newer weights"})
        self.generate()
        self.assertEqual(self.on_disk(), self.files)

    def test_a_mirror_with_the_main_branch_alone_serves_until_that_moves(self) -> None:
        self.hub.front.spoil = lambda asked, reply: reply if "/main/" in asked.path else Reply(404)
        self.call("tokenize", "--text", "Hi")
        self.hub.push(self.files)
        self.assertIn("no longer has commit", self.generate(status=3).stderr)

    def test_every_file_that_is_read_comes_along_and_no_other(self) -> None:
        read = (
            "tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json "
            "generation_config.json vocab.txt spiece.model adapter_config.json "
            "adapter_model.safetensors"
        )
        unread = "README.md pytorch_model.bin tf_model.h5 adapter_model.bin training_args.bin"
        files = self.files | dict.fromkeys(read.split(), b"{}")
        self.hub.push(files | dict.fromkeys(unread.split(), b"0"))
        self.generate(status=3)  # Those files are empty.
        self.assertEqual(self.on_disk(), files)

    def test_a_vocabulary_of_any_kind_is_fetched_without_the_weights(self) -> None:
        for name in ("tokenizer.json", "spiece.model", "vocab.txt"):
            self.hub.push({name: b"", WEIGHTS: b""})
            self.assertIn(name, self.call("tokenize", "--text", "Hi", status=3).stderr)
            self.assertEqual(set(self.on_disk()), {name})
            shutil.rmtree(self.target)

    def test_a_sharded_model_runs_as_the_whole_one(self) -> None:
        self.hub.push(sharded(self.files))
        outcome = self.generate()
        self.assertEqual(self.on_disk(), sharded(self.files))
        (self.target / "model-00002-of-00002.safetensors").unlink()
        self.assertEqual(self.generate().stdout, outcome.stdout)
        self.model = tiny_model()
        self.assertEqual(self.generate().stdout, outcome.stdout)

    def test_an_index_may_name_only_files_beside_it(self) -> None:
        for shard in ("../model.safetensors", ".download", "absent.safetensors"):
            index = json.dumps({"weight_map": {"wte.weight": shard}}).encode()
            self.hub.push(sharded(self.files) | {"model.safetensors.index.json": index})
            self.assertIn(shard, self.generate(status=3).stderr)
            self.assertEqual(self.on_disk(), {})

    def test_another_architecture_is_refused_before_its_weights_are_fetched(self) -> None:
        self.hub.push(self.files | {"config.json": b'{"model_type": "llama"}'})
        self.assertIn("llama", self.generate(status=3).stderr)
        self.assertEqual(self.hub.storage.requests, [])

    def earlier_download(self) -> None:
        """Leaves what version 0.1 would have: no manifest, and only some of the files."""
        self.hub.push(self.files | ADDED_TOKEN)
        for name, content in (self.files | {".download": self.hub.main.encode() + b"\n"}).items():
            self.write(f"models/{self.model}/{name}", content)

    def test_an_earlier_download_is_mended_once_from_its_own_commit(self) -> None:
        self.earlier_download()
        self.hub.push(self.files)
        self.assertEqual(self.call("tokenize", "--text", "<|user|>").record, [300])
        self.assertEqual(self.on_disk(), self.files | ADDED_TOKEN)
        self.hub.front.requests.clear()
        self.assertEqual(self.call("tokenize", "--text", "Hi").stderr, "")
        self.assertEqual(self.hub.front.requests + self.hub.storage.requests, [])

    def test_an_earlier_download_works_with_a_warning_until_it_can_be_mended(self) -> None:
        self.earlier_download()
        self.hub.front.spoil = lambda _, __: Reply(503)
        self.assertIn("may lack", self.generate().stderr)
        self.assertEqual(len(self.hub.front.requests), 1)
        self.hub.front.spoil = lambda asked, reply: (
            Reply(403) if asked.method == "GET" and "special" in asked.path else reply
        )
        self.assertIn("may lack", self.generate().stderr)
        self.env["HF_HUB_OFFLINE"] = "1"
        self.assertIn("may lack", self.generate().stderr)

    def test_a_dry_run_and_offline_mode_ask_the_server_nothing(self) -> None:
        self.assertIn("--dry-run", self.call("generate", "--dry-run", status=3).stderr)
        for variable in ("TRANSFORMERS_OFFLINE", "HF_HUB_OFFLINE"):
            self.env[variable] = "yes"
            self.assertIn(variable, self.generate(status=3).stderr)
        self.assertEqual(self.hub.front.requests, [])
        self.env["HF_HUB_OFFLINE"] = "0"
        self.generate()

    def test_the_token_is_the_one_that_huggingface_hub_would_send(self) -> None:
        def sent() -> set[str | None]:
            shutil.rmtree(self.target, ignore_errors=True)
            self.hub.front.requests.clear()
            self.call("tokenize", "--text", "Hi")
            return {request.authorization for request in self.hub.front.requests}

        self.assertEqual(sent(), {None})
        for path in (".cache/huggingface/token", "home/token", "file"):
            self.write(path, f"hf_{len(path)}\r\n".encode())
        self.assertEqual(sent(), {"Bearer hf_24"})
        # Each of these overrides those before it.
        for variable, value, header in (
            ("HF_HOME", "~/home", "Bearer hf_10"),
            ("HF_TOKEN_PATH", "${HOME}/file", "Bearer hf_4"),
            ("HUGGING_FACE_HUB_TOKEN", "hf_old", "Bearer hf_old"),
            ("HF_TOKEN", " hf_new\n", "Bearer hf_new"),
            ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", None),
        ):
            self.env[variable] = value
            self.assertEqual(sent(), {header}, variable)

    def test_a_busy_server_is_given_the_time_that_it_asks_for(self) -> None:
        for server, headers in (
            (self.hub.front, {"Retry-After": "2"}),
            (self.hub.storage, {"RateLimit": '"resolvers";r=0;t=1'}),
        ):
            times: list[float] = []

            def limit(
                _: Request, reply: Reply, times: list[float] = times, asks: dict[str, str] = headers
            ) -> Reply:
                times.append(time.monotonic())
                return Reply(429, b"", asks) if len(times) == 1 else reply

            server.spoil = limit
            seconds = int(next(iter(headers.values()))[-1])
            self.assertIn(f"waiting {seconds} s", self.generate().stderr)
            self.assertGreaterEqual(times[1] - times[0], seconds)
            shutil.rmtree(self.target)

    def test_a_long_wait_is_refused_or_interrupted(self) -> None:
        self.hub.front.spoil = lambda _, __: Reply(429, b"", {"Retry-After": "3600"})
        self.assertIn("again in 3600 s", self.generate(status=3).stderr)
        self.hub.front.spoil = lambda _, __: Reply(429, b"", {"Retry-After": "300"})
        process = self.start("generate", *SAMPLE)
        assert process.stderr
        self.assertIn(b"waiting 300 s", process.stderr.readline())
        process.send_signal(signal.SIGINT)
        self.finish(process, 130)

    def test_the_token_goes_to_the_hub_and_not_to_where_it_points(self) -> None:
        self.env["HF_TOKEN"] = "hf_example"
        outcome = self.call("generate", *SAMPLE, "--verbose")
        self.assertEqual({r.authorization for r in self.hub.front.requests}, {"Bearer hf_example"})
        self.assertEqual({r.authorization for r in self.hub.storage.requests}, {None})
        self.assertNotIn("hf_example", outcome.stderr)

    def test_a_renamed_repository_is_followed(self) -> None:
        def point_on(request: Request, reply: Reply) -> Reply:
            if not request.path.startswith("/someone/"):
                return reply
            return Reply(307, b"Moved", {"Location": request.path.replace("someone", "heir")})

        self.hub.name = "heir/tiny"
        self.hub.front.spoil = point_on
        self.assertNotIn("no checksums", self.generate().stderr)
        self.assertEqual(self.on_disk(), self.files)

    def test_a_connection_that_keeps_breaking_resumes_each_time(self) -> None:
        self.hub.storage.spoil = lambda _, reply: replace(reply, cut_at=30_000)
        self.generate()
        self.assertEqual(self.on_disk(), self.files)
        self.assertEqual(self.ranges()[:3], [None, "bytes=30000-", "bytes=60000-"])

    def test_a_cut_off_download_is_no_model_and_the_next_run_resumes_it(self) -> None:
        self.hub.storage.spoil = lambda asked, reply: (
            Reply(503) if asked.range else replace(reply, cut_at=1000)
        )
        self.assertIn("resumes", self.generate(status=3).stderr)
        self.assertNotIn(WEIGHTS, self.on_disk())
        self.hub.storage.spoil = lambda _, reply: reply
        self.hub.storage.requests.clear()
        self.generate()
        self.assertEqual(self.ranges(), ["bytes=1000-"])
        self.assertEqual(self.on_disk(), self.files)

    def test_a_server_that_ignores_ranges_starts_the_file_again(self) -> None:
        self.hub.storage.spoil = lambda asked, reply: (
            Reply(body=self.files[WEIGHTS]) if asked.range else replace(reply, cut_at=1000)
        )
        self.generate()
        self.assertEqual(self.on_disk(), self.files)

    def test_a_damaged_leftover_is_replaced(self) -> None:
        self.call("tokenize", "--text", "Hi")
        self.draft.write_bytes(b"x" * 1000)
        self.generate()
        self.assertEqual(self.on_disk(), self.files)

    def test_a_file_with_the_wrong_checksum_is_deleted(self) -> None:
        for server, name in ((self.hub.front, "merges.txt"), (self.hub.storage, WEIGHTS)):

            def damage(request: Request, reply: Reply, name: str = name) -> Reply:
                damaged = replace(reply, body=reply.body[:-1] + b"~")
                return damaged if request.path.endswith(name) else reply

            with self.subTest(name):
                server.spoil = damage
                self.assertIn(f"{name} does not match", self.generate(status=3).stderr)
                self.assertEqual(list(self.target.glob(name + "*")), [])
                server.spoil = lambda _, reply: reply

    def test_a_mirror_without_checksums_gets_a_warning(self) -> None:
        self.hub.front.spoil = lambda _, reply: replace(reply, headers={"ETag": '"5f-1a"'})
        self.assertIn("no checksums", self.call("tokenize", "--text", "Hi").stderr)
        self.assertEqual(set(self.on_disk()), VOCABULARY_FILES)

    def test_a_refusal_names_its_cause_and_leaves_nothing_behind(self) -> None:
        page = Reply(200, b"<html>Sign in</html>", {"Content-Type": "text/html; charset=utf-8"})
        for reply, cause in (
            (Reply(401), "set HF_TOKEN"),
            (Reply(404), "no such model"),
            (page, "web page"),
            (Reply(302, b"", {"Location": "/again"}), "without end"),
        ):
            with self.subTest(cause):
                self.hub.front.spoil = lambda _, __, reply=reply: reply  # type: ignore[misc]
                self.assertIn(cause, self.generate(status=3).stderr)
                self.assertFalse((self.folder / "models").exists())

    def test_the_hub_never_hears_of_a_mistyped_path(self) -> None:
        (self.folder / "someone").mkdir()
        stderr = self.generate(status=3).stderr
        self.assertIn("the folder someone has no tiny", stderr)
        self.assertIn("hf://someone/tiny", stderr)
        for self.model in ("tuned/model.safetensors", "./gpt2", "tuned/run/"):
            self.generate(status=3)
        self.assertEqual(self.hub.front.requests, [])
        self.model = "hf://someone/tiny"
        self.generate()

    def test_the_working_folder_can_be_the_models_folder(self) -> None:
        self.call("tokenize", "--text", "Hi", "--models-dir", ".")
        self.call("generate", *SAMPLE, "--models-dir", ".")
        self.assertEqual(files_in(self.folder / self.model), self.files)

    def test_a_web_page_in_place_of_the_weights_is_not_kept(self) -> None:
        self.hub.storage.spoil = lambda _, __: Reply(body=b"\n<!DOCTYPE html><p>Blocked")
        self.assertIn("web page", self.generate(status=3).stderr)
        self.assertNotIn(WEIGHTS, self.on_disk())

    def test_a_repository_without_weights_is_refused_before_any_download(self) -> None:
        self.hub.push({name: data for name, data in self.files.items() if name != WEIGHTS})
        self.assertIn(f"has no {WEIGHTS}", self.generate(status=3).stderr)
        self.assertEqual(self.on_disk(), {})

    @unittest.skipUnless(hasattr(resource, "prlimit"), "needs prlimit to fill the disk")
    def test_a_full_disk_is_an_error(self) -> None:
        release = self.stall_weights()
        process = self.start("generate", *SAMPLE)
        self.wait_for_draft()
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (60_000, 60_000))
        release.set()
        self.assertIn("cannot write", self.finish(process, 3).stderr)
        self.assertNotIn(WEIGHTS, self.on_disk())

    def test_ctrl_c_stops_a_download_and_keeps_what_has_come(self) -> None:
        self.stall_weights()
        process = self.start("generate", *SAMPLE)
        self.wait_for_draft()
        process.send_signal(signal.SIGINT)
        self.finish(process, 130)
        self.assertNotIn(WEIGHTS, self.on_disk())
        kept = self.draft.read_bytes()
        self.assertTrue(kept and self.files[WEIGHTS].startswith(kept))

    def test_two_processes_share_one_download(self) -> None:
        release = self.stall_weights()
        first = self.start("generate", *SAMPLE)
        self.wait_for_draft()
        second = self.start("generate", *SAMPLE)
        assert second.stderr
        self.assertIn(b"waiting for another process", second.stderr.readline())
        release.set()
        self.assertEqual(self.finish(first).stdout, self.finish(second).stdout)
        self.assertEqual(self.ranges(), [None])

    def test_only_a_terminal_gets_a_progress_bar(self) -> None:
        def delay(_: Request, reply: Reply) -> Reply:
            time.sleep(0.3)
            return reply

        self.hub.storage.spoil = delay
        self.assertRegex(self.on_terminal("stderr", "generate", *SAMPLE), rb"safetensors \[#*\.*\]")
        shutil.rmtree(self.target)
        self.assertNotRegex(self.generate().stderr, r"[\r\x1b]")

    @unittest.skipUnless(shutil.which("openssl"), "needs openssl to make a certificate")
    def test_a_certificate_is_trusted_only_when_the_environment_names_it(self) -> None:
        make = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
            " -subj /CN=hub -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out hub.pem"
        )
        subprocess.run(make.split(), cwd=self.folder, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.folder / "hub.pem", self.folder / "key.pem")
        self.start_hub(tls)
        self.assertIn("CURL_CA_BUNDLE", self.generate(status=3).stderr)
        for variable in ("CURL_CA_BUNDLE", "SSL_CERT_FILE"):
            with self.subTest(variable):
                self.env[variable] = "hub.pem"
                self.generate()
                del self.env[variable]
                shutil.rmtree(self.target)
