"""Lets several programs use one login.

The *holder* is the program that has logged in: the window, or the program that `hpcferry login` starts. A *guest* is
another program of the same user. It reaches the holder over a *link*, and gets channels of the login.
"""
