"""What happens around jobs: saved jobs and their schedules, the history, and hooks."""
