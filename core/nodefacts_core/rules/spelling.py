"""Names in a rule that are a slip of the hand away from a built-in one.

Any other unknown name may be a third party's feature, which comes and goes like any fact.
"""

from collections.abc import Iterable
from functools import lru_cache

from nodefacts_core.base.errors import nearest
from nodefacts_core.facts.catalog import BACKREFERENCES, FEATURES, SPECS

_FEATURES = (*FEATURES, BACKREFERENCES)


def is_misspelt(feature: str, elements: Iterable[str]) -> bool:
    if feature not in SPECS:
        return _is_near_miss(feature, _FEATURES)
    known = SPECS[feature].elements or ()
    return any(_is_near_miss(element, known) for element in elements)


def _is_near_miss(word: str, known: tuple[str, ...]) -> bool:
    return len(word) < 64 and word not in known and _has_neighbour(word, known)


@lru_cache(maxsize=1024)
def _has_neighbour(word: str, known: tuple[str, ...]) -> bool:
    return nearest(word, known, cutoff=0.83) is not None
