"""Switches' names as label values."""

import hashlib

from nodefacts_core.kube.syntax import is_value, legal_value


def as_name(text: str, identity: str = "") -> str:
    """A switch's name as a label value. A hash keeps apart those that cleaning would join."""
    if text and is_value(text) and not identity:
        return text
    digest = hashlib.sha256(f"{text} {identity}".encode(errors="replace")).hexdigest()[:6]
    return legal_value(text, f"-{digest}")
