"""Running jobs: scan, copy, verify, and carry on after an interruption."""
