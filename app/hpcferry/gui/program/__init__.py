"""The parts that every desktop program has: closing the window, settings, help, and reports of unexpected errors."""
