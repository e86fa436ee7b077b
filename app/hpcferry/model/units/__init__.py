"""Sizes, spans of time and schedules, as people type them."""
