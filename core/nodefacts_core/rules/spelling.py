"""Names in a rule that are one typing error away from a built-in one.

Any other unknown name may be a third party's feature, which comes and goes like any fact.
"""

from collections.abc import Iterable
from functools import lru_cache

from nodefacts_core.base.errors import nearest
from nodefacts_core.facts.catalog import BACKREFERENCES, FEATURES, SPECS

_FEATURES = (*FEATURES, BACKREFERENCES)


def is_misspelt(feature: str, elements: Iterable[str]) -> bool:
    if feature not in SPECS:
        return feature not in _FEATURES and _is_near_a_feature(feature[:64])
    known = SPECS[feature].elements or ()
    unknown = (element[:64] for element in elements if element not in known)
    return any(_is_near(element, meant) for element in unknown for meant in known)


@lru_cache(maxsize=1024)
def _is_near_a_feature(name: str) -> bool:
    # The two words are judged apart, so that `npu.device` is no error for `gpu.device`.
    source, _, word = name.partition(".")
    for meant in _FEATURES:
        meant_source, _, meant_word = meant.partition(".")
        if _is_near(source, meant_source) and _is_near(word, meant_word):
            return True
    return False


def _is_near(typed: str, meant: str) -> bool:
    if abs(len(typed) - len(meant)) > 2:
        return False
    return sorted(typed) == sorted(meant) or nearest(typed, [meant], cutoff=0.8) is not None
