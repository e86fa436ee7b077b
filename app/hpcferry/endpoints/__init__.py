"""The file operations of this computer and of each kind of site.

The interface is in `base`, `abilities` and `upload`. Each kind is one file or folder, which no other package imports.
"""
