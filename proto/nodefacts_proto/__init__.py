"""The wire protocol between agent and master, and conversion to and from it."""

import nodefacts_core  # noqa: F401  # It keeps the import paths of earlier releases working.
