"""Hear each way in which a unittest.TestCase ends, as the exception that a plain test would have raised.

Such a test raises nothing. It reports to its pytest item, which keeps only some of that, and none of an expected
failure, so the item's methods of unittest.TestResult are replaced.
"""

import unittest
from collections.abc import Callable
from typing import Any

import pytest


def listen_to_unittest(
    item: pytest.Item,
    test_ended: Callable[[BaseException], None],
    subtest_ended: Callable[[BaseException | None, str], None],
) -> None:

    if not isinstance(getattr(item, "instance", None), unittest.TestCase):
        return

    def raised(_test: unittest.TestCase, error: Any, *_reason: object) -> None:
        test_ended(error[1])

    def skipped(test: unittest.TestCase, reason: str) -> None:
        if hasattr(test, "test_case"):
            subtest_ended(unittest.SkipTest(reason), "")
        else:
            test_ended(unittest.SkipTest(reason))

    def ran_subtest(test: unittest.TestCase, subtest: unittest.TestCase, error: Any) -> None:
        subtest_ended(error and error[1], subtest.id().removeprefix(test.id()).strip(" ()[]"))

    vars(item).update(
        addError=raised,
        addFailure=raised,
        addExpectedFailure=raised,
        # As with the marker xfail, which changes nothing either way.
        addUnexpectedSuccess=lambda *_: None,
        addSkip=skipped,
        addSubTest=ran_subtest,
        failfast=False,
    )
