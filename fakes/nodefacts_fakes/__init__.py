"""Stand-ins for hardware and for a cluster, so that everything runs without either."""

import nodefacts_core  # noqa: F401  # It keeps the import paths of earlier releases working.
