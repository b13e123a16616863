"""The sources of network topology."""
