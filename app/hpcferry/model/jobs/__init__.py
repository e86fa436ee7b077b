"""Jobs as plain data: their requests, the rules that apply to them, and their results."""
