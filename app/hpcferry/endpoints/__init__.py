"""The file operations of this computer and of each kind of site.

Other rooms see only the interface: `base`, `abilities` and `upload`. Each kind is one file or folder, named in `kinds`.
"""
