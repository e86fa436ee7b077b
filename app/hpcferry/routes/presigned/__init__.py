"""The direct route between a center and a store: the center moves the data with curl and presigned URLs.

This computer plans, signs, verifies, and gives each file its name. The secret key never leaves it.
"""
