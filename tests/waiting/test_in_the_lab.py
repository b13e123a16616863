"""The manual's pages on waiting pods and on gangs, pasted into the lab."""

from tests.support.lab import follow, lab


def test_the_page_does_what_it_says(tmp_path):
    with lab(tmp_path / ".lab") as kube:
        assert follow(kube, "waiting.md") > 8


def test_the_tutorials_three_gangs(tmp_path):
    with lab(tmp_path / ".lab", "--cluster=two-pods") as kube:
        assert follow(kube, "tutorial.md", start=1) > 12
