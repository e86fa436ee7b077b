"""The two panes and what they are made of."""
