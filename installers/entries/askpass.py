"""The frozen `hpcferry-askpass`."""

from hpcferry.ssh.openssh.askpass_program import main

main()
