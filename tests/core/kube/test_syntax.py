import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nodefacts_core.kube.quantities import parse_quantity
from nodefacts_core.kube.syntax import legal_value
from nodefacts_core.labelers.nvidia.resources import product_value
from nodefacts_core.topology.names import as_name

# The API server's own rule, kept apart from the one under test.
LEGAL = re.compile(r"(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?")
texts = st.text(max_size=200) | st.text("aZ0-_. /+(\n", min_size=50, max_size=150)


def is_legal(value):
    return len(value) <= 63 and LEGAL.fullmatch(value)


@given(texts, texts)
@example("-" * 70 + "a", "")
@example("a\n", "")
def test_any_text_becomes_a_legal_value(text, suffix):
    for value in (legal_value(text), legal_value(text, suffix), product_value(text), as_name(text)):
        assert is_legal(value)
        assert legal_value(value) == value


@given(texts, st.sampled_from(["-SHARED", "-MIG-1g.10gb", "-MIG-3g.40gb-SHARED"]))
def test_a_suffix_survives_shortening(name, suffix):
    assert product_value(f"A{name}", suffix).endswith(suffix)


def test_long_names_stay_apart():
    assert product_value("A" * 80 + "1") != product_value("A" * 80 + "2")


@pytest.mark.parametrize(
    ("text", "number"),
    [("2Gi", 2**31), ("1500m", 1.5), ("1e3", 1000), ("2k", 2000), ("2K", None), ("", None)],
)
def test_quantities(text, number):
    assert parse_quantity(text) == number
