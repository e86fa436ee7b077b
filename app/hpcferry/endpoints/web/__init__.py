"""What S3 and WebDAV share: an HTTP client, secrets, and the connection test."""
