from __future__ import annotations

import csv
import io
import json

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
