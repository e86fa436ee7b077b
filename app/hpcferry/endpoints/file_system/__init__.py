"""What this computer and SFTP sites have in common: they write a draft, and then rename it."""
