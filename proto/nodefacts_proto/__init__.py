"""The wire protocol between agent and master, and conversion to and from it."""
