"""Version 1. It only grows: no field is ever renumbered, retyped or given a new meaning."""
