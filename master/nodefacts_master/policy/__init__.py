"""The policy in force: files, NFD's objects and DaemonSets."""
