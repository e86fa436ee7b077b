"""The settings dialog, with one module for each of its sections."""
