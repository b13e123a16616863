"""The reasoning behind status, explain, check, why and diff."""
