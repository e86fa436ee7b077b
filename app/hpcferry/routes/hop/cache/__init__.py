"""The encrypted cache on this computer, in which loads travel."""
