"""Plain data and pure rules, which every package may use. Nothing here does I/O."""
