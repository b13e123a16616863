"""Configuration files as values."""
