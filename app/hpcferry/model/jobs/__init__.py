"""Jobs as plain data: what is asked for, the rules that apply, and what comes of it."""
