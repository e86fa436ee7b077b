"""The sidebar, which lists this computer, the sites and their storage areas."""
