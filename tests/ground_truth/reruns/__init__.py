"""Checks that real runners, given onpar's rerun lists, run just the listed tests."""

from . import ctest, googletest, pytest

CHECKS = {
    "pytest-rerun": pytest.check,
    "googletest-rerun": googletest.check,
    "ctest-rerun": ctest.check,
}
LONG_LIST_CHECKS = {
    "googletest-long-rerun": googletest.check_long_list,
    "ctest-long-rerun": ctest.check_long_list,
}
