"""Plain data and pure rules, which every room may use. Nothing here does I/O."""
