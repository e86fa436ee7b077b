"""Looking into and working on what a pane shows."""
