"""S3 stores. A path is /BUCKET/KEY. Begin reading at `endpoint`; only `connector` is imported before a login."""
