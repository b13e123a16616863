"""The import paths of earlier releases, which keep working. New code never uses them."""
