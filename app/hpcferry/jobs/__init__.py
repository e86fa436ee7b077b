"""The life of jobs: starting, pacing, pausing and cancelling them, and what happens around them."""
