"""The pages "A rack arrived" and "Test a rule in CI", pasted."""

import pytest

from tests.support.lab import follow, lab


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    with lab(tmp_path_factory.mktemp("delivery") / ".lab") as running:
        yield running


@pytest.mark.parametrize(("page", "steps"), [("rack-arrived.md", 10), ("rule-tests.md", 4)])
def test_the_page_does_what_it_says(page, steps, kube):
    assert follow(kube, page) > steps
