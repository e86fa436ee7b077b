"""Copies a folder tree safely. This package does not depend on the route that the data takes.

A *pass* processes the whole source once. `walk` lists the source, and each entry becomes an *item*. `decide` chooses
what to do with each item, `delivery` does it, and `tally` records the outcome. After any interruption, a job begins a
new pass.
"""
