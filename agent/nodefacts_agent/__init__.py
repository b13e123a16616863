"""The process on each node: it reads the machine and reports facts, never labels."""

import nodefacts_core  # noqa: F401  # It keeps the import paths of earlier releases working.
