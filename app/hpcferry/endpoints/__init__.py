"""The file operations of one site, or of this computer."""
