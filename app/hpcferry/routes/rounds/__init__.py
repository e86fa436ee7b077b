"""What the routes have in common on which a center does the work: direct/ and presigned/.

A *round* is the work that a center has been given at one time. The *starter* is that center.
"""
