"""Drives the page in Chromium. Screenshots go to the folder `screenshots` beside the module."""

import http.client
import json
import re
import shutil
import unittest
from pathlib import Path
from typing import Any

from hosting import (
    MODULE,
    PATIENCE_SECONDS,
    WORK,
    Host,
    chromium,
    generate,
    real_model,
    run,
    tiny_model,
)
from playwright.sync_api import expect

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


def native_suggestions(model: Path, prompt: str) -> list[str]:
    """What `generate` gives for the page's request. A word that may be cut short is left out."""
    request = {"samples": 3, "max_tokens": 9, "temperature": 0, "no_repeat_ngram": 4}
    request |= dict.fromkeys(("end_at_sentence", "heal", "distinct", "no_special"), True)
    return [
        text if sample["finish"] != "length" or text[-1] in ".!?,;:" else text.rsplit(" ", 1)[0]
        for sample in generate(model, prompt=prompt, stop=["\n"], **request)
        if (text := sample["text"])
    ]


def native_surprisals(model: Path, text: str) -> list[float]:
    """Of each word but the first, which has none."""
    table = run("score", "--model", model, "--text", text, "--words", "--quiet", "--device", "cpu")
    return [float(row.split("\t")[-1]) for row in table.splitlines()[2:]]


class PageTest(unittest.TestCase):
    """Every test also fails on a script's error, a dialog, or a request to another host."""

    def visit(self, model: Path | None = None, isolated: bool = True, **device: Any) -> None:
        self.model = model or tiny_model()
        self.host = Host(self.model, isolated)
        self.addCleanup(self.host.close)
        self.faults: list[str] = []
        self.context = chromium().new_context(**device)
        self.addCleanup(self.context.close)
        self.context.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.context.on("request", lambda request: self.check_address(request.url))
        self.context.on("weberror", lambda error: self.faults.append(str(error.error)))
        self.context.on("dialog", lambda dialog: self.fault_in_dialog(dialog))
        self.context.on("console", lambda message: self.check_console(message.text))
        self.addCleanup(lambda: self.assertEqual(self.faults, []))
        self.page = self.context.new_page()
        self.draft = self.page.get_by_role("textbox", name="Your text")
        self.ghost = self.page.locator("#ghost")
        self.buttons = self.page.get_by_role("group", name="Suggestions").get_by_role("button")
        self.problem = self.page.get_by_role("alert")
        self.page.goto(self.host.url)
        self.expect_model(self.model.stem)

    def check_address(self, url: str) -> None:
        if not url.removeprefix("blob:").startswith(self.host.url.removesuffix("games/my%20page/")):
            self.faults.append(f"a request to {url}")

    def check_console(self, text: str) -> None:
        if "Content Security Policy" in text:
            self.faults.append(text)

    def fault_in_dialog(self, dialog: Any) -> None:
        self.faults.append(f"a dialog: {dialog.message}")
        dialog.dismiss()

    def expect_model(self, name: str) -> None:
        expect(self.page.locator("#model")).to_have_text(f"{name}, int8")
        expect(self.page.locator("#loading")).to_be_hidden()

    def expect_suggestions(self, model: Path | None = None) -> list[str]:
        """Waits for the native program's suggestions for the draft."""
        expected = native_suggestions(model or self.model, self.draft.input_value())
        expect(self.page.locator("#suggestions")).to_have_attribute("aria-busy", "false")
        expect(self.buttons).to_contain_text(expected)
        self.assertEqual(self.ghost.text_content(), expected[0])
        return expected

    def expect_shading(self) -> None:
        text = self.draft.input_value()
        words = self.page.locator("#copy span")
        expect(words).to_have_text(text.split()[1:])
        strengths = words.evaluate_all("all => all.map(w => w.style.cssText.split(/[:;]/)[1])")
        for strength, bits in zip(strengths, native_surprisals(self.model, text), strict=True):
            self.assertAlmostEqual(float(strength), min(bits / 20, 1) ** 2, places=3)
        self.assertEqual(self.page.locator("#copy").text_content(), text)

    def choose(self, file: Path) -> None:
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name="Open your own model").click()
        chooser.value.set_files(file)

    def drop(self, file: Path) -> None:
        session = self.context.new_cdp_session(self.page)
        data = {"items": [], "files": [str(file)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "x": 99, "y": 99, "data": data})

    def downloads(self) -> int:
        return sum(name.endswith(".bin") for name in self.host.asked)

    def photograph(self, name: str) -> None:
        self.page.screenshot(path=MODULE.parent / "screenshots" / f"{name}.png", full_page=True)

    def expect_to_fit(self) -> None:
        """Nothing scrolls sideways, and the text area shows all of its text."""
        self.assertTrue(self.page.locator("html").evaluate("e => e.scrollWidth <= e.clientWidth"))
        self.assertTrue(self.draft.evaluate("e => e.scrollHeight <= e.clientHeight + 1"))


class Writing(PageTest):
    def type_and_accept(self) -> None:
        self.page.keyboard.type("The old map")
        first = self.expect_suggestions()[0]
        self.page.keyboard.press("Tab")
        expect(self.draft).to_have_value(f"The old map{first}")
        self.expect_suggestions()
        expect(self.page.locator("#speed")).to_have_text(re.compile(r"^[1-9]\d* tokens/s$"))
        expect(self.page.locator("#memory")).to_have_text(re.compile(r"^[1-9]\d* MiB$"))
        self.assertTrue(any(worker.url.endswith("/worker.js") for worker in self.page.workers))

    def test_an_isolated_page_suggests_with_threads(self) -> None:
        self.visit()
        self.assertTrue(self.page.evaluate("crossOriginIsolated"))
        self.type_and_accept()
        threads = int(self.page.locator("#threads").inner_text())
        self.assertGreaterEqual(
            threads, min(2, self.page.evaluate("navigator.hardwareConcurrency"))
        )

    def test_a_page_without_isolation_suggests_with_one_thread_and_says_why(self) -> None:
        self.visit(isolated=False)
        self.assertFalse(self.page.evaluate("crossOriginIsolated"))
        self.type_and_accept()
        expect(self.page.locator("#threads")).to_have_text("1")
        expect(self.page.locator("#notices")).to_contain_text("Cross-Origin-Opener-Policy")

    def test_arrows_pick_a_suggestion_or_one_word_and_undo_takes_it_back(self) -> None:
        self.visit()
        self.draft.fill("Once")
        second = self.expect_suggestions()[1]
        self.page.keyboard.press("ArrowDown")
        expect(self.page.get_by_role("status")).to_have_text(f"Suggestion: {second}")
        self.page.keyboard.press("ArrowRight")
        expect(self.draft).to_have_value(f"Once {second.split()[0]}")
        self.page.keyboard.press("ControlOrMeta+z")
        self.assertIn(self.draft.input_value(), ("Once", ""))

    def test_tab_never_traps_the_focus(self) -> None:
        self.visit()
        self.draft.fill("Once")
        third = self.expect_suggestions()[2]
        for key in ("Escape", "Tab"):
            self.page.keyboard.press(key)
        expect(self.buttons.first).to_be_focused()
        # Tabbing through the text area, without typing, changes nothing.
        for key in ("Shift+Tab", "Tab", "Tab", "Tab", "Tab"):
            self.page.keyboard.press(key)
        expect(self.page.get_by_role("switch")).to_be_focused()
        expect(self.draft).to_have_value("Once")
        for key in ("Shift+Tab", "Enter"):
            self.page.keyboard.press(key)
        expect(self.draft).to_have_value(f"Once{third}")
        expect(self.draft).to_be_focused()

    def test_suggestions_follow_the_caret_to_the_end_of_any_line(self) -> None:
        self.visit()
        self.draft.fill("One line\nAnother one")
        self.page.keyboard.press("ArrowLeft")
        expect(self.page.get_by_text("Suggestions come at the end of a line.")).to_be_visible()
        for key in ("ArrowUp", "End"):
            self.page.keyboard.press(key)
        expected = native_suggestions(self.model, "One line")
        expect(self.buttons).to_contain_text(expected)
        expect(self.ghost).to_be_empty()
        self.page.keyboard.press("Tab")
        expect(self.draft).to_have_value(f"One line{expected[0]}\nAnother one")

    def test_markup_from_the_writer_the_model_or_a_file_name_stays_text(self) -> None:
        self.visit(tiny_model("<img src=x onerror=alert(1)>", "<svg/onload=alert(1)>"))
        self.page.get_by_role("switch").check()
        self.draft.fill("<script>alert(1)</script> </textarea> <b>&amp;")
        self.assertIn("<svg/onload", self.expect_suggestions()[0])
        self.page.keyboard.press("Tab")
        text = self.draft.input_value()
        self.assertIn("<b>&amp; <svg/onload", text)
        self.page.reload()
        self.expect_suggestions()
        expect(self.page.locator("#copy span").first).to_be_visible()
        self.assertEqual(self.page.locator("#copy").text_content(), text)
        expect(self.page.locator("body :is(script, img, svg, b)")).to_have_count(0)

    def test_shading_stays_on_its_words_after_a_pasted_byte_order_mark(self) -> None:
        self.visit()
        self.page.get_by_role("switch").check()
        self.draft.fill("One \ufefftwo, 😀\x85three")
        words = self.page.locator("#copy span")
        expect(words).to_have_count(4)
        self.assertEqual(words.all_text_contents(), ["\ufefftwo", ",", "😀", "three"])

    def test_a_phone_works_by_touch_with_a_text_longer_than_the_context(self) -> None:
        self.visit(viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)
        self.page.get_by_role("button", name="The lighthouse keeper").tap()
        second = self.expect_suggestions()[1]
        self.assertGreaterEqual(self.buttons.nth(1).evaluate("e => e.offsetHeight"), 44)
        self.buttons.nth(1).tap()
        expect(self.draft).to_have_value(f"The lighthouse keeper{second}")
        expect(self.draft).to_be_focused()
        self.page.get_by_role("switch").tap()
        self.draft.fill("x" * 90 + "\n\n" + "é😀 שלום, a long text\n" * 40 + "the end")
        self.expect_suggestions()
        expect(self.page.locator("#copy span").last).to_have_text("end")
        self.expect_to_fit()


class Keeping(PageTest):
    def test_a_reload_keeps_the_draft_the_switch_and_the_model(self) -> None:
        self.visit()
        self.page.get_by_role("switch").check()
        self.draft.fill("Keep this\n\né😀")
        self.page.reload()
        self.expect_model("tiny")
        expect(self.draft).to_have_value("Keep this\n\né😀")
        expect(self.page.get_by_role("switch")).to_be_checked()
        self.expect_suggestions()
        self.assertEqual(self.downloads(), 3)

    def test_a_new_model_on_the_host_replaces_the_kept_one(self) -> None:
        self.visit()
        self.host.publish(tiny_model("novel", seed=2))
        self.page.reload()
        self.expect_model("novel")
        self.draft.fill("Once")
        self.expect_suggestions(tiny_model("novel", seed=2))

    def test_a_dropped_model_is_kept_until_the_visitor_goes_back(self) -> None:
        self.visit()
        novel = tiny_model("novel", seed=2)
        self.assertNotEqual(*(native_suggestions(model, "Once") for model in (novel, self.model)))
        self.draft.fill("Once")
        dropped = Path(shutil.copy(novel, WORK / "mine.safetensors"))
        self.drop(dropped)
        self.expect_model("mine")
        self.expect_suggestions(novel)
        dropped.unlink()
        self.page.reload()
        self.expect_model("mine")
        self.expect_suggestions(novel)
        self.page.get_by_role("button", name="Back to").click()
        self.expect_model("tiny")
        self.page.reload()
        self.expect_model("tiny")
        self.assertEqual(self.downloads(), 3)

    def test_a_model_that_is_left_while_it_is_being_copied_is_not_kept(self) -> None:
        self.visit()
        self.page.evaluate("""() => {
            Response.prototype.blob = () => new Promise((end) => (window.endCopy = end));
        }""")
        self.choose(tiny_model("novel", seed=2))
        expect(self.page.locator("#model")).to_have_text("novel, int8")
        self.page.get_by_role("button", name="Back to").click()
        self.expect_model("tiny")
        kept = self.page.evaluate("""async () => {
            endCopy(new Blob());
            const { readModel } = await import("./page/storage.js");
            return (await readModel("own"))?.name;
        }""")
        self.assertIsNone(kept)

    def test_two_tabs_share_one_draft(self) -> None:
        self.visit()
        other = self.context.new_page()
        other.goto(self.host.url)
        other.get_by_role("textbox").fill("From the other tab")
        expect(self.draft).to_have_value("From the other tab")

    def test_a_browser_that_keeps_nothing_works_and_says_so(self) -> None:
        self.visit()
        self.context.add_init_script("""
            for (const name of ["localStorage", "indexedDB"])
              Object.defineProperty(window, name, { get() { throw new Error("denied"); } });""")
        self.page.reload()
        self.draft.fill("Once")
        self.expect_model("tiny")
        self.expect_suggestions()
        expect(self.page.locator("#notices")).to_contain_text("not keeping your draft")
        expect(self.page.locator("#notices")).to_contain_text("not keeping tiny")


class Failing(PageTest):
    def test_a_bad_file_is_refused_by_name_and_nothing_is_lost(self) -> None:
        self.visit()
        self.draft.fill("Once")
        whole = self.model.read_bytes()
        unconverted = (WORK / "tiny" / "model.safetensors").read_bytes()
        files = {"empty": b"", "notes": b"Dear diary", "half": whole[: len(whole) // 2]}
        for name, content in (files | {"unconverted": unconverted}).items():
            (WORK / f"{name}.bad").write_bytes(content)
            self.choose(WORK / f"{name}.bad")
            expect(self.problem).to_contain_text(f"{name}.bad did not open")
            self.assertGreater(len(self.problem.inner_text().split("\n", 1)[1]), 10)
        self.photograph("bad-file")
        self.page.get_by_role("button", name="Dismiss").click()
        self.draft.fill("Once more")
        self.expect_suggestions()
        self.page.reload()
        self.expect_model("tiny")
        expect(self.draft).to_have_value("Once more")

    def test_a_missing_or_short_file_on_the_host_is_reported_and_can_be_retried(self) -> None:
        self.visit()
        self.draft.fill("Once")
        for seed, damage in enumerate(("404", "bytes", "scripts"), 2):
            model = tiny_model(damage, seed=seed)
            self.host.publish(model)
            part = json.loads((self.host.site / "model.json").read_text())["parts"][1]
            if damage == "bytes":
                (self.host.site / part).write_bytes(b"<html>")
            else:
                (self.host.site / (part if damage == "404" else "libgpt2.js")).unlink()
            self.page.reload()
            expect(self.problem).to_contain_text(damage)
            expect(self.page.get_by_text("Suggestions need a model.")).to_be_visible()
            self.host.publish(model)
            self.page.get_by_role("button", name="Try again").click()
            self.expect_model(damage)
            self.draft.click()
            self.expect_suggestions(model)

    def test_the_server_answers_only_to_localhost(self) -> None:
        host = Host(tiny_model())
        self.addCleanup(host.close)
        self.assertEqual(host.server.server_address[0], "127.0.0.1")
        for name, status in (("localhost:8000", 200), ("other.invalid", 403)):
            connection = http.client.HTTPConnection("127.0.0.1", host.server.server_port)
            self.addCleanup(connection.close)
            connection.request("GET", "/games/my%20page/model.json", headers={"Host": name})
            self.assertEqual(connection.getresponse().status, status)


class RealGpt2(PageTest):
    def test_it_finishes_a_word_and_shades_as_the_native_programs_do(self) -> None:
        self.visit(real_model(), viewport={"width": 900, "height": 760})
        self.photograph("empty")
        self.page.keyboard.type("The lighthouse kee")
        self.assertTrue(self.expect_suggestions()[0].startswith("per"))
        expect(self.buttons.first).to_have_text(re.compile("^keeper"))

        self.page.get_by_role("switch").check()
        self.draft.fill("Each night he climbed the stairs and lit the lamp " * 7 + "for the fish")
        self.expect_shading()
        # Only the words from the change on are scored again.
        self.draft.fill("Each night he climbed the stairs and lit the octopus for the ships")
        self.expect_shading()
        bits = native_surprisals(self.model, self.draft.input_value())[-1]
        expect(self.page.locator("#reading")).to_have_text(f"“ships”: {bits:.1f} bits")

        self.expect_suggestions()
        for name, width in (("desktop", 900), ("phone", 360)):
            self.page.set_viewport_size({"width": width, "height": 760})
            for scheme in ("light", "dark"):
                self.page.emulate_media(color_scheme=scheme)
                self.expect_to_fit()
                self.photograph(f"{name}-{scheme}")
