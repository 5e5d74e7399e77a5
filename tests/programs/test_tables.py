from __future__ import annotations

import csv
import io
import json
import random

from harness import ProgramTest

ROWS = [
    ["item", "sentence", "note, if any"],
    ["1", "The cat sat; the dog, too.", "café"],
    ["2", '"Go," she said.', ""],
    ["3", "Two\nlines", "-1,5"],
]
COLUMN = ("--column", "sentence")


def saved(rows: list[list[str]], delimiter: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


class Tables(ProgramTest):
    def rows(self, content: str, *flags: object) -> list[list[str]]:
        output = self.call("score", "--input", "-", *flags, stdin=content.encode()).stdout.decode()
        rows = list(csv.reader(io.StringIO(output), delimiter="\t"))
        self.assertEqual([line.count("\t") + 1 for line in output.splitlines()], [*map(len, rows)])
        return rows

    def texts(self, content: str) -> list[str]:
        outcome = self.call("score", "--input", "-", "--json", *COLUMN, stdin=content.encode())
        return [record["text"] for record in outcome.records]

    def test_a_table_as_spreadsheets_save_it_gives_its_texts_and_its_other_columns(self) -> None:
        expected = [
            self.call("score", "--text", text, "--json").record
            | {"index": index, "columns": {"item": item, "note, if any": note}}
            for index, (item, text, note) in enumerate(ROWS[1:])
        ]
        empty = ["", "", ""]
        forms = {
            "commas": saved(ROWS).encode("utf-8-sig"),
            "semicolons": saved(ROWS, ";").encode(),
            "Unicode text": saved(ROWS, "\t").encode("utf-16"),
            "a sep= line": ("sep=^\r\n" + saved(ROWS, "^")).encode(),
            "a title": saved([["List 1, sentence items", "", ""], empty, *ROWS], ";").encode(),
            "the column's name as a title": saved([["Sentence"], *ROWS]).encode(),
            "empty rows": saved([*ROWS[:2], empty, [], *ROWS[2:], empty]).encode(),
            "empty columns": saved([row + empty for row in ROWS]).encode(),
            "a repeated header": saved([*ROWS[:2], ROWS[0], *ROWS[2:]]).encode(),
            "padding": saved([[f" {cell}\xa0" for cell in row] for row in ROWS]).encode(),
            "capitals": saved(ROWS).replace("sentence", "Sentence").rstrip().encode(),
        }
        for form, content in forms.items():
            with self.subTest(form):
                path = self.write("items.csv", content)
                outcome = self.call("score", "--input", path, "--json", *COLUMN)
                self.assertEqual(outcome.records, expected)

    def test_cells_that_were_written_as_they_are_keep_their_marks(self) -> None:
        texts = ["One, two; three", '"Go," she said.', 'A 5" nail', "a, sentence, too"]
        self.assertEqual(self.texts("\n".join(["sentence", *texts])), texts)
        self.assertEqual(self.texts("\n1\t".join(["item\tsentence", *texts])), texts)

    def test_r_s_backslashes_before_quotes_are_not_part_of_the_text(self) -> None:
        texts = ['He said "hi" to me.', '"Go", she said', 'A nail of 5"', '"a"\n"b"', "C:\\", '"']
        rows = [
            f'{n},"{text.replace(chr(34), chr(92) + chr(34))}","x"' for n, text in enumerate(texts)
        ]
        self.assertEqual(self.texts("\n".join(['"n","sentence","note"', *rows])), texts)

    def test_any_well_quoted_table_gives_its_cells_back(self) -> None:
        draw = random.Random(1)
        cells = [
            "".join(draw.choices('a\\",\n;', k=draw.randint(1, 6))).strip() for _ in range(900)
        ]
        rows = [["1", text, note] for text, note in zip(cells[::2], cells[1::2], strict=True)]
        self.assertEqual(self.texts(saved([ROWS[0], *rows])), cells[::2])

    def test_a_header_without_a_name_for_r_s_row_names_is_never_misread(self) -> None:
        for content in (
            '"sentence","note"\n"1","The cat",""\n"2","The dog","x"\n',
            "sentence\tnote\n1\tThe cat\t\n2\tThe dog\t\n",
            '"sentence"\n"1","The cat"\n"7","The dog"\n',
            "sentence\n1,The cat\n2,The dog\n",
        ):
            flags = ("--input", "-", "--json", *COLUMN)
            records = self.call("score", *flags, stdin=content.encode(), status=2).records
            self.assertEqual(["R's row names" in r["error"]["message"] for r in records], [1, 1])

    def test_a_cell_may_have_thousands_of_lines(self) -> None:
        long = '1,a "line" that is fifty bytes long, or thereabouts\n' * 6000 + "end"
        table = saved([["sentence", "note"], ["a", long], ["b", ""]]).encode()
        records = self.call("score", "--input", "-", "--json", *COLUMN, stdin=table).records
        self.assertEqual(
            [(r["text"], r["columns"]["note"]) for r in records], [("a", long), ("b", "")]
        )

    def test_a_cell_beyond_the_limit_gives_no_false_rows(self) -> None:
        table = b'n,sentence\n1,a\n2,"' + (b"3," + b"x" * 4094 + b"\n") * 4200 + b'"\n4,b\n'
        flags = ("--input", self.write("a.csv", table), "--json", *COLUMN)
        first, last = self.call("score", *flags, status=2).records
        self.assertEqual(first["text"], "a")
        self.assertRegex(last["error"]["message"], "line 3: .*16 MiB, the limit")

    def test_a_column_is_found_in_any_case_and_alphabet(self) -> None:
        for header, name in (("Äußerung", "äußerung"), ("ТЕКСТ", "текст"), ("E\u0301t", "ét")):  # noqa: RUF001
            rows = self.rows(f"n,{header}\n7,~ ~\n", "--column", name, "--words")
            self.assertEqual([row[2] for row in rows], ["word", "~", "~"])

    def test_each_of_several_columns_is_scored_after_the_row_s_context(self) -> None:
        table = "prefix,good,bad\nThe cats,sit,sits\n,Go,Goes\n"
        flags = ("--context-column", "prefix", "--column", "good", "--column", "bad")
        expected = [["index", "logprob", "column", "prefix"]]
        for index, context, text, column in (
            ("0", "The cats", " sit", "good"),
            ("0", "The cats", " sits", "bad"),
            ("1", "", "Go", "good"),
            ("1", "", "Goes", "bad"),
        ):
            alone = self.call("score", "--context-text", context, "--text", text, "--json").record
            expected.append([index, f"{alone['logprob']:.4f}", column, context])
        self.assertEqual([[r[0], r[3], *r[5:]] for r in self.rows(table, *flags)], expected)
        unspaced = (*flags, "--separator", "", "--json")
        records = self.call("score", "--input", "-", *unspaced, stdin=table.encode()).records
        self.assertEqual((records[1]["column"], records[1]["text"]), ("bad", "The catssits"))

    def test_joined_rows_are_scored_in_the_context_of_their_text(self) -> None:
        texts = ['"Stop there, you," he said', '"No', 'Not now"']
        words = [(w, str(n % 2), str(len(w))) for n, text in enumerate(texts) for w in text.split()]
        flags = ("--bos", "--entropy")
        plain = self.rows("\n".join(texts), "--words", *flags)
        expected = [[*row, *word[1:]] for row, word in zip(plain[1:], words, strict=True)]
        header = ("word", "item", "size")
        as_they_are = "".join("\t".join(row) + "\n" for row in (header, *words))
        for table in (as_they_are, saved([list(row) for row in (header, *words)])):
            rows = self.rows(table, "--column", "word", "--join-by", "item", *flags)
            self.assertEqual(rows, [[*plain[0], "item", "size"], *expected])

    def test_a_row_may_be_a_phrase_or_empty_and_punctuation_keeps_its_row(self) -> None:
        table = "list,item,zone,word\nA,1,a,The cat\nA,1,b,\nA,1,c,sat.\nB,1,d,So\n"
        flags = ("--column", "word", "--join-by", "list", "--join-by", "item")
        rows = self.rows(table, *flags, "--split-punctuation")
        expected = ["0 The cat a", "0  b", "0 sat c", "0 . c", "1 So d"]
        self.assertEqual([f"{row[0]} {row[2]} {row[-1]}" for row in rows[1:]], expected)
        first, _ = self.call(
            "score", "--input", "-", "--json", *flags, stdin=table.encode()
        ).records
        self.assertEqual(first["text"], "The cat sat.")
        self.assertEqual([word["columns"]["zone"] for word in first["words"]], ["a", "b", "c"])

    def test_a_bad_row_fails_every_text_that_it_may_be_in(self) -> None:
        for rows, scored in (
            ("a,1 b,1,x c,2 d,3", [None, "c", "d"]),
            ("a,1 b,2,x c,2 d,3", ["a", None, "d"]),
            ("a,1 b,,1 c,2 d,3", [None, None, "d"]),
            ("a,1,x b,1 c,2 d,", [None, None]),
            ("a,", [None]),
        ):
            table = "\n".join(["word,item", *rows.split()]).encode()
            flags = ("--input", "-", "--json", "--column", "word", "--join-by", "item")
            records = self.call("score", *flags, stdin=table, status=2).records
            self.assertEqual([record.get("text") for record in records], scored, rows)

    def test_a_table_with_a_word_on_each_row_is_told_to_join_them(self) -> None:
        for content, told in (("sentence,item\nIf,1\nyou,1\nwere,1\n", True), (saved(ROWS), False)):
            outcome = self.call("score", "--input", "-", *COLUMN, stdin=content.encode())
            self.assertEqual("--join-by" in outcome.stderr, told)

    def test_other_columns_follow_each_word_under_names_of_their_own(self) -> None:
        rows = self.rows(",word,sentence,x,x\n7,cat,A cat,1,2\n", *COLUMN, "--words")
        self.assertEqual(rows[0][5:], ["column_1", "word_2", "x", "x_2"])
        expected = [(word, ["7", "cat", "1", "2"]) for word in ("A", "cat")]
        self.assertEqual([(row[2], row[5:]) for row in rows[1:]], expected)

    def test_text_in_the_output_stays_text(self) -> None:
        cells = {
            "=1+1": "'=1+1",
            "@SUM(A1)": "'@SUM(A1)",
            "-2+3": "'-2+3",
            "+A1": "'+A1",
            "-E1": "'-E1",
            "-1.5e-3": "-1.5e-3",
            "-": "-",
            '"Go': '"Go',
            "\x1b[2J": r"\u001b[2J",
        }
        table = [["sentence", "=note"], *([cell, cell] for cell in cells), ["a", "b\tc\nd"]]
        header, *rows, last = self.rows(saved(table), *COLUMN, "--words")
        self.assertEqual([(row[2], row[5]) for row in rows], [(c, c) for c in cells.values()])
        self.assertEqual((header[5], last[5]), ("'=note", r"b\tc\nd"))

    def test_a_missing_column_lists_those_there_are(self) -> None:
        for delimiter in ",;\t":
            path = self.write("a.csv", saved([["List 1, final"], *ROWS], delimiter).encode())
            for flags in ((), ("--column", "text")):
                outcome = self.call("score", "--input", path, *flags, status=2)
                self.assertIn('one of "item", "sentence", "note, if any"\n', outcome.stderr)
        path = self.write("a.csv", b"sentence\nOne, two\nThree\nFour, five\n")
        self.assertIn('one of "sentence"\n', self.call("score", "--input", path, status=2).stderr)

    def test_a_table_that_cannot_be_read_is_refused_with_the_cause(self) -> None:
        for name, content, cause in (
            ("a.csv", b"", "is empty"),
            ("a.csv", b"sentence,sentence\na,b\n", "2 columns named"),
            ("a.csv", "sentence,café\n".encode("cp1252"), "legacy code page"),
            ("a.xlsx", b"PK", "CSV UTF-8"),
        ):
            outcome = self.call("score", "--input", self.write(name, content), *COLUMN, status=2)
            self.assertIn(cause, outcome.stderr)

    def test_a_bad_row_is_reported_with_its_line_and_the_others_run(self) -> None:
        content = b'n,sentence\n1,"a\nb"\n2,one, two\n3,caf\xe9\n4,"open\n5,fine\n6\n'
        flags = ("--input", "-", "--json", *COLUMN)
        records = self.call("score", *flags, stdin=content, status=2).records
        causes = ("line 4: .*3 cells", "line 5: .*legacy code page", "line 6: .*quote")
        for record, cause in zip(records[1:4], causes, strict=True):
            self.assertRegex(record["error"]["message"], cause)
        self.assertEqual([r["text"] for r in records if "text" in r], ["a\nb", "fine", ""])

    def test_stray_quotes_that_join_rows_earn_a_warning(self) -> None:
        for content, warned in (
            ('n\tsentence\n3\t"Stop\n4\tShe said no"\n', True),
            ('sentence\tn\n"Stop\t3\nShe said no"\t4\n', True),
            ('sentence\tn\n"Two\nlines"\t4\n', False),
            (saved(ROWS), False),
        ):
            outcome = self.call("score", "--input", "-", *COLUMN, stdin=content.encode())
            self.assertEqual("line 2: a quoted cell" in outcome.stderr, warned, content)
            self.assertEqual("looks like a row" in outcome.stderr, warned, content)

    def test_a_row_is_answered_while_the_pipe_is_still_open(self) -> None:
        process = self.start("score", "--input", "-", "--json", *COLUMN, bufsize=0)
        assert process.stdin
        assert process.stdout
        for rows, text in ((b'n,sentence\n1,One\n2,"Two\n', "One"), (b'lines"\n', "Two\nlines")):
            process.stdin.write(rows)
            self.assertEqual(json.loads(process.stdout.readline())["text"], text)
        self.assertEqual(self.finish(process).stdout, b"")
