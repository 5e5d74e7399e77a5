from __future__ import annotations

import resource
import shutil
import signal
import ssl
import subprocess
import threading
import time
import unittest
from dataclasses import replace

from harness import BIN, PATIENCE_SECONDS, Outcome, ProgramTest, tiny_model
from mock_hub import Hub, Reply, Request

WEIGHTS = "model.safetensors"
VOCABULARY_FILES = {"vocab.json", "merges.txt"}
SAMPLE = ("--prompt", "Hi", "--max-tokens", 5, "--seed", 1)


class Download(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.files = {path.name: path.read_bytes() for path in tiny_model().iterdir()}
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
        return {path.name: path.read_bytes() for path in self.target.glob("[!.]*")}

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

    def test_optional_files_come_along_and_tokenizer_json_only_where_it_is_needed(self) -> None:
        extras = {"tokenizer_config.json": b"{}", "added_tokens.json": b"{}"}
        self.hub.push(self.files | extras | {"tokenizer.json": b"{}", "pytorch_model.bin": b"0"})
        self.generate()
        self.assertEqual(self.on_disk(), self.files | extras)

        shutil.rmtree(self.target)
        self.hub.push({"tokenizer.json": b"{}"})
        self.assertIn("tokenizer.json", self.call("tokenize", "--text", "Hi", status=3).stderr)
        self.assertEqual(set(self.on_disk()), {"tokenizer.json"})

    def test_a_dry_run_and_offline_mode_ask_the_server_nothing(self) -> None:
        self.assertIn("--dry-run", self.call("generate", "--dry-run", status=3).stderr)
        self.env["HF_HUB_OFFLINE"] = "1"
        self.assertIn("HF_HUB_OFFLINE", self.generate(status=3).stderr)
        self.assertEqual(self.hub.front.requests, [])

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

    def test_a_folder_with_the_owner_s_name_matters_only_if_the_download_fails(self) -> None:
        for folder in ("someone", "models/someone"):
            (self.folder / folder).mkdir(parents=True)
        self.generate()
        self.model = "someone/other"
        first_line = self.generate(status=3).stderr.splitlines()[0]
        self.assertIn("the folder someone has no other", first_line)

    def test_a_web_page_in_place_of_the_weights_is_not_kept(self) -> None:
        self.hub.storage.spoil = lambda _, __: Reply(body=b"\n<!DOCTYPE html><p>Blocked")
        self.assertIn("web page", self.generate(status=3).stderr)
        self.assertNotIn(WEIGHTS, self.on_disk())

    def test_a_repository_without_safetensors_is_refused_before_any_download(self) -> None:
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
