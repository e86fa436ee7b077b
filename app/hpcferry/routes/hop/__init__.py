"""The hop route: loads travel through a cache on this computer, and only one side must answer at a time."""
