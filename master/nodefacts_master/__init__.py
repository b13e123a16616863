"""The one writer of discovery labels: it hears the agents, plans, and patches Nodes."""

import nodefacts_core  # noqa: F401  # It keeps the import paths of earlier releases working.
