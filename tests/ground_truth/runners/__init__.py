"""For each runner, a function that generates a suite in a folder and runs it."""

from . import catch2, ctest, doctest, googletest, lit, meson, pytest, unittest

RUNNERS = {
    "pytest": pytest.run,
    "unittest": unittest.run_unittest,
    "xmlrunner": unittest.run_xmlrunner,
    "absltest": unittest.run_absltest,
    "googletest": googletest.run,
    "catch2": catch2.run,
    "doctest": doctest.run,
    "ctest": ctest.run,
    "ctest-googletest": ctest.run_googletest_programs,
    "meson": meson.run,
    "lit": lit.run,
}
