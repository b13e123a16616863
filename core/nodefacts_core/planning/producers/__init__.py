"""The steps of `derive`. Each adds outputs to the desired state, over those of earlier ones."""
