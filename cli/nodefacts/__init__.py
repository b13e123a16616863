"""The command line."""

import nodefacts_core  # noqa: F401  # It keeps the import paths of earlier releases working.
