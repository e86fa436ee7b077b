"""A pipelined SFTP version 3 client and the endpoint built on it."""
