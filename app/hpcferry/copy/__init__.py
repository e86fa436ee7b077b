"""Copying a tree safely. Nothing here knows by which route the bytes travel.

A *pass* goes through the source once. `walk` lists it into items, `decide` says what each item needs, a `delivery`
carries that out, and the `tally` records the outcome. After any interruption, a job begins a new pass.
"""
