"""SSH connections: the SSH config, known hosts, logging in, and remote commands."""
