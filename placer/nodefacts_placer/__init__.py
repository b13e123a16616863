"""The gang placer: it holds pods with a scheduling gate until it has chosen their nodes."""
