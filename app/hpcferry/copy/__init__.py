"""Copying a tree safely: walk it, decide on each entry, carry that out, and record the outcome."""
