"""Kubernetes quantities, such as `2Gi` and `500m`."""

import math
import re
from fractions import Fraction

_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30}))"
    r"(?:([KMGTPE]i)|([numkMGTPE]?)|[eE]([+-]?[0-9]{1,2}))"
)
_DECIMAL_POWERS = {"n": -9, "u": -6, "m": -3, "": 0} | {
    letter: 3 * power for power, letter in enumerate("kMGTPE", 1)
}


def parse_quantity(text: str) -> Fraction | None:
    """The number that a Kubernetes quantity stands for, or None if it is not one."""
    match = _QUANTITY.fullmatch(text)
    if not match:
        return None
    number, binary, decimal, exponent = match.groups()
    if binary:
        scale = Fraction(1024) ** ("KMGTPE".index(binary[0]) + 1)
    else:
        scale = Fraction(10) ** (int(exponent) if exponent else _DECIMAL_POWERS[decimal])
    # The API server rounds up to thousandths.
    return Fraction(math.ceil(Fraction(number) * scale * 1000), 1000)


def written_amount(resource: str, thousandths: int) -> str:
    """Spells an amount as people write it in a manifest. Bytes are rounded to two decimals."""
    amount = thousandths / 1000
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for power, unit in ((4, "Ti"), (3, "Gi"), (2, "Mi"), (1, "Ki")):
            if amount >= 1024**power:
                return f"{round(amount / 1024**power, 2):g}{unit}"
    return f"{thousandths}m" if thousandths % 1000 else str(thousandths // 1000)
