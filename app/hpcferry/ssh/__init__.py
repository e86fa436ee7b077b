"""Logged-in byte streams: SSH config, known hosts, login, and remote commands."""
