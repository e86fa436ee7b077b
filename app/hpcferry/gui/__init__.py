"""The graphical user interface, built with Qt."""
