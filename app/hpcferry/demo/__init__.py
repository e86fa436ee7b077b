"""The demo: two practice centers whose servers run inside this program."""
