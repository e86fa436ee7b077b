"""The agent panel."""
