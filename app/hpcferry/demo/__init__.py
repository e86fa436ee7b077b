"""Two practice centers, embedded."""
