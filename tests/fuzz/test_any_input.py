"""Any input gives a value or a clear error."""

import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodefacts_core.base.errors import BadInput
from tests.fuzz.inputs import edited, seeds
from tests.fuzz.targets import TARGETS, run
from tests.support.common import ROOT

# Inputs that once crashed their target, each in the folder of that target's name.
FOUND = sorted((ROOT / "tests/fuzz/found").glob("*/*"))


@st.composite
def inputs(draw, target):
    data = draw(st.sampled_from(seeds(target)))
    for seed in draw(st.lists(st.integers(0, 2**32), min_size=1, max_size=3)):
        data = edited(target, data, random.Random(seed))
    return data


@pytest.mark.parametrize("target", TARGETS)
@settings(max_examples=150)
@given(st.data())
def test_an_edit_of_a_good_input(target, data):
    run(target, data.draw(inputs(target)))


@pytest.mark.parametrize("target", TARGETS)
@settings(max_examples=30)
@given(st.binary() | st.text().map(str.encode))
def test_any_bytes(target, data):
    run(target, data)


@pytest.mark.parametrize("path", FOUND, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_what_the_fuzzer_found(path):
    run(path.parent.name, path.read_bytes())


@pytest.mark.parametrize("target", TARGETS)
def test_some_seed_gets_to_the_end_of_its_target(target):
    for seed in seeds(target):
        with suppress(BadInput):
            TARGETS[target](seed)
            return
    pytest.fail("every seed is refused, so the edits test only the first check")
