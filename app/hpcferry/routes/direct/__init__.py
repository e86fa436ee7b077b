"""The direct route: one center sends the data to the other, and this computer only plans, follows and verifies.

A *round* is what one login between the centers carries. The *starter* is the center that logs in to the other center.
"""
