import pytest

from validation.closed_forms import FAMILIES, p, renewal


@pytest.mark.parametrize("family", FAMILIES)
def test_the_solvers_match_the_closed_forms(family):
    checks = list(family())
    assert checks and [check.name for check in checks if not check.holds] == []


def test_the_derivation_gives_the_textbook_forms():
    assert renewal([p]) == 1 / p
    assert [renewal([1, 0, 0], age) for age in ("reset", "generation", "hold")] == [2, 2, 1]
