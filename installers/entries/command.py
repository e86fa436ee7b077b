"""The frozen `hpcferry`."""

from hpcferry.__main__ import main

main()
