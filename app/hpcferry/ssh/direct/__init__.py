"""What runs at a center for the direct route."""
