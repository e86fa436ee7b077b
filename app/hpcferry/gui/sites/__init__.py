"""The site manager, and what goes with it."""
