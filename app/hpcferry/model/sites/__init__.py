"""Sites as plain data: their settings, their storage, and the results of testing them."""
