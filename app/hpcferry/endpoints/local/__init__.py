"""This computer as an endpoint."""
