"""Runs unittest modules for ctest, and reports a skip as the C++ tests do.

A module in which any test was skipped counts as skipped, unless one failed.
"""

import sys
import unittest

SKIPPED = 4


def main() -> int:
    result = unittest.main(module=None, verbosity=2, exit=False).result
    for reason in sorted({reason for _, reason in result.skipped}):
        print(f"SKIPPED: {reason}")
    if not result.wasSuccessful() or not (result.testsRun or result.skipped):
        return 1
    return SKIPPED if result.skipped else 0


if __name__ == "__main__":
    sys.exit(main())
