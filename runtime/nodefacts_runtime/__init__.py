"""What the daemons share: the Kubernetes client, election, serving and reloaded files."""
