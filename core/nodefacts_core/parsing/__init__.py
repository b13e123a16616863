"""From YAML and JSON files to typed values, with errors that name the place."""
