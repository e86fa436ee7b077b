"""Reads the settings of rclone, AWS, s3cmd and mc. It runs none of these tools, and contacts nobody."""
