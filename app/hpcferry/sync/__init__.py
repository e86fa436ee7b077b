"""Comparing two trees, and sending only the differences. Each stage needs one side only, so it works between VPNs."""
