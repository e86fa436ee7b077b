"""The migration wizard, and the speed test."""
