"""The village in examples/game, played by its own script."""

import json
import re
import unittest

from harness import BIN, ProgramTest, tiny_model


@unittest.skipUnless((BIN / "game").exists(), "the game needs SDL2 and GPT2_GRAMMAR")
class Game(ProgramTest):
    def command(self, program: str, *flags: object) -> list[str]:
        return [str(BIN / program), str(tiny_model("--positions", "256")), *map(str, flags)]

    def test_the_villagers_act_and_trade_and_a_load_gives_the_same_endings(self) -> None:
        log = self.call("game", "--headless", 2).stdout.decode()
        self.assertRegex(log, r"Mara, turn 1:  (fight|run|hide|pray|help)\.\n")

        items = [json.loads(item) for item in re.findall(r"^Bram, turn \d+: (.*)", log, re.M)]
        self.assertTrue(items)
        for item in items:
            self.assertEqual(list(item), ["name", "kind", "price"])
            self.assertIn(item["price"], range(1, 100))

        before, after = (
            dict(re.findall(r"^(\w+, turn \d+): (.*)", part, re.M))
            for part in log.partition("Saved.\n")[2].split("Loaded.\n")
        )
        repeated = before.keys() & after.keys()
        self.assertTrue(repeated)
        for turn in repeated:
            self.assertEqual(after[turn], before[turn], turn)
        self.assertIn("Osric, turn 1: ", log)
