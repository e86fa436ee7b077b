"""The builtin transport: SSH through paramiko."""
