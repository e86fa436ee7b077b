"""The agent guard: wire format, policy and proxy."""
