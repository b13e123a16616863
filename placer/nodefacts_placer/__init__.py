"""The gang placer: it gates pods, chooses their nodes, and lets the scheduler bind them."""

import nodefacts_core  # noqa: F401  # It keeps the import paths of earlier releases working.
