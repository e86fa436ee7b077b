"""The window as a program among others: closing it, its settings, its help, and what it does when it fails."""
