"""The running agent: when to read, and the stream to the master."""
