"""HPC Ferry. All Python modules are internal; the command line is the stable interface."""
