"""What this computer keeps between runs."""
