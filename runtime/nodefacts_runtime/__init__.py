"""What the daemons share: the Kubernetes client, election, serving and reloaded files."""

import nodefacts_core  # noqa: F401  # It keeps the import paths of earlier releases working.
