"""What the program needs from this computer: tasks and threads, other programs, its home folder and its log."""
