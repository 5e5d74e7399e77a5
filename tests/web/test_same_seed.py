"""A seed gives the native text in each browser, on each path, with and without threads."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path

from hosting import HERE, PATIENCE_SECONDS, WORK, Host, chromium, generate, real_model, tiny_model
from test_page import native_suggestions

PROMPT = "The old map showed"
OPENER = "The lighthouse keeper"


class SameSeed(unittest.TestCase):
    def check(self, browse: Callable[[Host], None], model: Path, isolated: bool) -> None:
        host = Host(model, isolated)
        self.addCleanup(host.close)
        shutil.copy(HERE / "same_seed.html", host.site)
        (host.site / "model.safetensors").symlink_to(model)
        request = {"prompt": PROMPT, "seed": 3, "maxTokens": 24, "ignoreEos": True}
        (host.site / "request.json").write_text(json.dumps(request))
        [native] = generate(
            model, prompt=PROMPT, seed=3, max_tokens=24, ignore_eos=True, logprobs=0
        )

        browse(host)
        report = host.reports.get(timeout=4 * PATIENCE_SECONDS)
        self.assertNotIn("error", report)
        self.assertEqual(report["draft"], OPENER + native_suggestions(model, OPENER)[0])
        self.assertEqual(report["samples"][1]["path"], "simd")
        for sample in report["samples"]:
            self.assertEqual(sample["threads"], 2 if isolated else 1)
            self.assertEqual(sample["text"], native["text"])
            self.assertEqual(sample["logprobs"], native["logprobs"])

    def in_chromium(self, host: Host) -> None:
        page = chromium().new_page()
        self.addCleanup(page.close)
        page.set_default_timeout(4 * PATIENCE_SECONDS * 1000)
        with page.expect_request("**/report"):
            page.goto(f"{host.url}same_seed.html")

    def in_firefox(self, host: Host) -> None:
        """Playwright drives only its own build of Firefox, so the system's is just started."""
        program = shutil.which("firefox-esr") or shutil.which("firefox")
        if program is None:
            self.skipTest("Firefox is not installed")
        profile = Path(tempfile.mkdtemp(dir=WORK))
        # Whatever Firefox itself would fetch goes to our server, which refuses it.
        settings: dict[str, object] = {"type": 1, "failover_direct": False, "allow_bypass": False}
        for protocol in ("http", "ssl"):
            settings |= {protocol: "127.0.0.1", f"{protocol}_port": host.server.server_port}
        settings = {f"network.proxy.{name}": value for name, value in settings.items()}
        settings |= {"network.dns.disabled": True, "network.connectivity-service.enabled": False}
        lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
        (profile / "user.js").write_text("".join(lines))
        browser = subprocess.Popen(
            [
                program,
                "--headless",
                "--no-remote",
                "--profile",
                profile,
                f"{host.url}same_seed.html",
            ],
            env=os.environ | {"HOME": str(profile)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.addCleanup(browser.wait)
        self.addCleanup(browser.terminate)

    def test_chromium_with_threads_on_gpt2(self) -> None:
        self.check(self.in_chromium, real_model(), isolated=True)

    def test_chromium_without_isolation(self) -> None:
        self.check(self.in_chromium, tiny_model(), isolated=False)

    def test_firefox_with_threads_on_gpt2(self) -> None:
        self.check(self.in_firefox, real_model(), isolated=True)

    def test_firefox_without_isolation(self) -> None:
        self.check(self.in_firefox, tiny_model(), isolated=False)
