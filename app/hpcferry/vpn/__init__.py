"""Switching VPN clients, and noticing that the network has changed."""
