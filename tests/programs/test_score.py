from __future__ import annotations

import ast
import functools
import math
import os
import struct
from pathlib import Path

from harness import CONTEXT, END_OF_TEXT, VOCABULARY, ProgramTest, json_lines, tiny_model, without

TEXT = "The cat sat."


def read_npy(data: bytes) -> list[tuple[float, ...]]:
    magic, length = struct.unpack_from("<8sH", data)
    header = ast.literal_eval(data[10 : 10 + length].decode())
    assert (magic, header["descr"], header["fortran_order"]) == (b"\x93NUMPY\1\0", "<f4", False)
    rows = list(struct.iter_unpack(f"<{header['shape'][-1]}f", data[10 + length :]))
    assert len(rows) == math.prod(header["shape"][:-1])
    return rows


class Score(ProgramTest):
    def test_scores_follow_from_the_logits(self) -> None:
        record = self.call("score", "--text", TEXT, "--json", "--logits", "a.npy").record
        logits = read_npy((self.folder / "a.npy").read_bytes())
        tokens = self.call("tokenize", "--text", TEXT).record
        self.assertEqual(record["tokens"], tokens)
        self.assertEqual((len(logits), len(logits[0])), (len(tokens), VOCABULARY))
        self.assertEqual((record["logprobs"][0], record["ranks"][0]), (None, None))

        total = 0.0
        for position in range(1, len(tokens)):
            row = logits[position - 1]
            logit = row[tokens[position]]
            logprob = logit - math.log(sum(map(math.exp, row)))
            total += logprob
            self.assertAlmostEqual(record["logprobs"][position], logprob, places=4)
            self.assertEqual(record["ranks"][position], 1 + sum(other > logit for other in row))
        self.assertEqual((record["scored"], record["greedy"]), (len(tokens) - 1, False))
        self.assertAlmostEqual(record["logprob"], total, places=3)
        self.assertAlmostEqual(math.log(record["perplexity"]), -total / record["scored"], places=4)

    def test_the_json_of_a_long_text_is_written_as_it_is_made(self) -> None:
        if not Path("/proc/self/status").exists():
            self.skipTest("the peak memory of a running program is read from Linux's /proc")
        self.model = tiny_model("--layers", "1", "--heads", "1", "--width", "4")
        path = self.write("a.txt", b"~ " * 20_000)

        def peak_kib(*flags: str) -> int:
            process = self.start("score", "--file", path, "--words", "--threads", 1, *flags)
            assert process.stdout
            # The result is too long for the pipe, so the program waits in the middle of it.
            process.stdout.read(1000)
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(status.split("VmHWM:")[1].split()[0])

        # A tree of these 20,000 words would take more than 10 MiB.
        self.assertLess(peak_kib("--json") - peak_kib(), 4096)

    def test_entropies_follow_from_the_logits(self) -> None:
        flags = ("--text", "~~ ~", "--entropy")
        self.call("score", *flags, "--logits", "a.npy")
        expected = []
        for row in read_npy((self.folder / "a.npy").read_bytes())[:-1]:
            shares = [math.exp(logit) / sum(map(math.exp, row)) for logit in row]
            expected.append(-sum(share * math.log2(share) for share in shares))
        record = self.call("score", *flags, "--json", "--words").record
        self.assertIsNone(record["entropies"][0])
        for bits, right in zip(record["entropies"][1:], expected, strict=True):
            self.assertAlmostEqual(bits, right, places=4)
        self.assertAlmostEqual(record["words"][1]["entropy_bits"], expected[1], places=4)
        mean = self.call("score", *flags).stdout.split()[-1]
        self.assertAlmostEqual(float(mean), sum(expected) / len(expected), places=3)

    def test_hidden_states_are_transformers_and_in_the_order_asked_for(self) -> None:
        # A line has a token, its entropy, and every 13th value of its state after each layer.
        fixture = Path(__file__).parents[1] / "reference" / "fixtures" / "hidden.txt"
        lines = [line.split() for line in fixture.read_text().splitlines()]
        self.model = tiny_model("--layers", "3")
        tokens = json_lines([{"tokens": [int(line[0]) for line in lines]}])
        for flags, layers in (((), [3]), (("--hidden-layers", "-1,0,2"), [3, 0, 2])):
            self.call("score", "--input", "-", "--hidden-states", "a.npy", *flags, stdin=tokens)
            data = (self.folder / "a.npy").read_bytes()
            self.assertIn(f"({len(layers)}, {len(lines)}, 39".encode(), data)
            values = [value for row in read_npy(data) for value in row[::13]]
            expected = [v for n in layers for line in lines for v in line[2 + 3 * n : 5 + 3 * n]]
            for value, right in zip(values, expected, strict=True):
                self.assertAlmostEqual(value, float(right), places=4)

    def test_hidden_states_need_one_text_and_a_file_of_their_own(self) -> None:
        for flags, cause in (
            (("--text", "~", "--hidden-layers", "1"), "--hidden-states"),
            (("--text", "~", "--hidden-states", "a.npy", "--hidden-layers", "9"), "from -3 to 2"),
            (("--text", "~", "--hidden-states", "a.npy", "--logits", "./a.npy"), "a file each"),
            (("--input", "-", "--hidden-states", "a.npy"), "one text"),
        ):
            self.assertIn(cause, self.call("score", *flags, stdin=b"a\nb\n", status=2).stderr)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_bos_gives_the_first_token_a_score_and_the_logits_a_row(self) -> None:
        tokens = self.call("tokenize", "--text", TEXT).record
        line = json_lines([{"tokens": tokens}])
        flags = ("--input", "-", "--bos", "--json", "--logits", "a.npy")
        record = self.call("score", *flags, stdin=line).record
        self.assertEqual(record["tokens"], [END_OF_TEXT, *tokens])
        self.assertEqual(record["scored"], len(tokens))
        self.assertEqual(len(read_npy((self.folder / "a.npy").read_bytes())), len(tokens) + 1)

    def test_a_failed_run_leaves_an_older_logits_file_as_it_was(self) -> None:
        older = b"\x93NUMPY older"
        self.write("a.npy", older)
        self.call("score", "--text", "~" * (CONTEXT + 1), "--logits", "a.npy", status=2)
        self.call("score", "--input", "-", "--logits", "a.npy", stdin=b"one\ntwo\n", status=2)
        self.assertEqual([path.read_bytes() for path in self.folder.iterdir()], [older])

    def test_logits_replace_only_an_empty_file_or_one_of_numpy_s(self) -> None:
        path = self.write("page.txt", b"Words")
        outcome = self.call("score", "--file", path, "--logits", path, status=2)
        self.assertIn("page.txt exists and is not a NumPy file", outcome.stderr)
        self.assertEqual([path.read_bytes() for path in self.folder.iterdir()], [b"Words"])
        self.write("a.npy", b"")
        for text in ("~", "~~"):
            self.call("score", "--text", text, "--logits", "a.npy")
            self.assertEqual(len(read_npy((self.folder / "a.npy").read_bytes())), len(text))

    def test_logits_go_through_a_link_and_only_when_they_are_whole(self) -> None:
        link, target = self.folder / "link.npy", self.folder / "a.npy"
        link.symlink_to("a.npy")
        self.call("score", "--text", "~~", "--logits", link)
        self.model = "missing"
        self.call("score", "--text", "~", "--logits", link, status=3)
        self.assertTrue(link.is_symlink())
        self.assertEqual(len(read_npy(target.read_bytes())), 2)

    def test_logits_may_go_to_a_pipe(self) -> None:
        output = self.call("score", "--text", "~", "--logits", "/dev/stdout").stdout
        self.assertIn(b"\x93NUMPY", output)

    def test_logits_are_written_though_nobody_reads_the_table(self) -> None:
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for flags in (("--text", "~~"), ("--input", self.write("one.txt", b"~~\n"))):
            self.write("a.npy", b"\x93NUMPY older")
            self.finish(self.start("score", *flags, "--logits", "a.npy", stdout=writer))
            self.assertEqual(len(read_npy((self.folder / "a.npy").read_bytes())), 2)

    def test_nothing_else_lands_in_the_logits_when_a_stream_is_closed(self) -> None:
        for descriptor, status in ((1, 1), (2, 0)):
            close = functools.partial(os.close, descriptor)
            flags = ("--text", "~~", "--logits", f"{descriptor}.npy")
            self.finish(self.start("score", *flags, preexec_fn=close), status)
            self.assertEqual(len(read_npy((self.folder / f"{descriptor}.npy").read_bytes())), 2)

    def test_logits_and_the_table_cannot_share_a_file(self) -> None:
        with (self.folder / "a.npy").open("wb") as output:
            process = self.start("score", "--text", "~", "--logits", "a.npy", stdout=output)
        self.assertIn("redirected to a.npy too", self.finish(process, status=2).stderr)

    def test_the_start_token_stands_for_an_empty_context(self) -> None:
        expected = self.call("score", "--text", TEXT, "--bos", "--json").record
        self.assertEqual(expected["scored"], len(expected["tokens"]) - 1)
        flags = ("--context-text", "", "--text", TEXT, "--json")
        self.assertEqual(self.call("score", *flags).record, expected)
        for line in ({"context": "", "continuation": TEXT}, {"continuation": TEXT}):
            outcome = self.call("score", "--input", "-", "--json", stdin=json_lines([line]))
            self.assertEqual(outcome.record, expected)

    def test_an_id_is_echoed_as_it_was_written(self) -> None:
        ids = ("123456789012345678901234", "1.10", '"a\\u00e9"', '{"b": [1e2, "\\"],"]}')
        lines = "".join(f'{{"id" : {each} , "text": "~ ~"}}\n' for each in ids).encode()
        records = self.call("score", "--input", "-", "--json", stdin=lines).stdout.decode()
        for each, record in zip(ids, records.splitlines(), strict=True):
            self.assertIn(f'"id":{each},', record)
        for flags, repeats in (((), 1), (("--words",), 2)):
            table = self.call("score", "--input", "-", *flags, stdin=b'{"text": "~ ~"}\n' + lines)
            cells = [row.split("\t")[5] for row in table.stdout.decode().splitlines()]
            self.assertEqual(cells[::repeats][:5], ["id", "NA", *ids[:2], "aé"])

    def test_an_id_that_the_table_has_no_column_for_is_reported(self) -> None:
        lines = json_lines([{"text": "~"}] * 1000 + [{"text": "~", "id": 7}])
        outcome = self.call("score", "--input", "-", stdin=lines, status=2)
        self.assertIn('line 1001: the table has no column for this "id"', outcome.stderr)

    def test_a_missing_folder_for_logits_is_a_wrong_flag(self) -> None:
        outcome = self.call("score", "--text", TEXT, "--logits", "missing/a.npy", status=2)
        self.assertIn("cannot write missing/a.npy: there is no folder", outcome.stderr)

    def test_a_flag_s_text_must_be_utf_8(self) -> None:
        latin_1 = os.fsdecode(b"caf\xe9")
        for flags in (("--text", latin_1), ("--context-text", latin_1, "--text", TEXT)):
            outcome = self.call("score", *flags, status=2)
            self.assertIn(f"{flags[0]}: this is not UTF-8", outcome.stderr)

    def test_a_precision_below_the_default_earns_a_warning(self) -> None:
        self.call("convert", "--precision", "int8", "--output", "small")
        self.model = "small"
        self.assertIn("warning: using int8", self.call("score", "--text", TEXT).stderr)

    def test_each_way_to_give_a_text_scores_the_same(self) -> None:
        expected = self.call("score", "--text", TEXT, "--json").record
        for flag, content in (
            ("--file", TEXT.encode()),
            ("--input", TEXT.encode()),
            ("--input", json_lines([{"text": TEXT}])),
            ("--input", json_lines([{"tokens": expected["tokens"], "text": None}])),
        ):
            self.assertEqual(
                self.call("score", flag, "-", "--json", stdin=content).record, expected
            )

    def test_plain_output_is_a_table_with_na_where_nothing_was_scored(self) -> None:
        record = self.call("score", "--text", TEXT, "--json").record
        counts = f"{len(record['tokens'])}\t{record['scored']}"
        expected = (
            "index\ttokens\tscored\tlogprob\tperplexity\n"
            f"0\t{counts}\t{record['logprob']:.4f}\t{record['perplexity']:.4f}\n"
        )
        self.assertEqual(self.call("score", "--text", TEXT).stdout.decode(), expected)
        table = self.call("score", "--input", "-", stdin=f"{TEXT}\n~\n".encode()).stdout.decode()
        self.assertEqual(table, expected + "1\t1\t0\tNA\tNA\n")

    def test_a_text_may_start_with_a_brace(self) -> None:
        outcome = self.call("score", "--input", "-", "--json", stdin=b"{sic} it said\n[1]\n")
        self.assertEqual(
            outcome.records[0], self.call("score", "--text", "{sic} it said", "--json").record
        )

    def test_broken_json_lines_are_never_scored_as_text(self) -> None:
        good = json_lines([{"text": TEXT}])
        for name, content, bad in (
            ("a.txt", good + b"stray words\n", 1),
            ("a.jsonl", b"stray words\n" + good, 0),
            ("a.txt", b"{'text': 'Python'}\n" + good, 0),
            ("a.txt", b'[{"text": "array"}]\n' + good, 0),
            ("a.txt", good + json_lines([{"sentence": TEXT}]), 1),
        ):
            path = self.write(name, content)
            records = self.call("score", "--input", path, "--json", status=2).records
            self.assertEqual(["error" in record for record in records], [bad == 0, bad == 1])

    def test_a_data_set_s_own_keys_get_one_warning(self) -> None:
        lines = json_lines({"text": TEXT, "source": n, "id": n} for n in range(5))
        outcome = self.call("score", "--input", "-", "--json", stdin=lines)
        self.assertEqual(outcome.stderr.count('"source"'), 1)
        alone = self.call("score", "--text", TEXT, "--json").records
        self.assertEqual(
            without("index", without("id", outcome.records)), without("index", alone) * 5
        )

    def test_a_table_is_not_scored_as_lines(self) -> None:
        table = self.write("items.CSV", b"item,sentence\n1,The cat sat.\n")
        self.assertIn("is a table", self.call("score", "--input", table, status=2).stderr)
