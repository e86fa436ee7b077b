"""The openssh transport: the system's own `ssh`."""
