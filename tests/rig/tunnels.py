"""A laptop and two centers in network namespaces. Each center is reachable only through its own WireGuard tunnel."""

import os
import subprocess

from tests.rig.center import Center, eventually, program
from tests.rig.systems import require_linux
from tests.rig.trees import write


def _run(line):
    subprocess.run(line, shell=True, check=True, stdout=subprocess.DEVNULL)


class Tunnels:
    def __init__(self, stack, centers):
        require_linux("network namespaces")
        assert os.geteuid() == 0, "network namespaces need root"
        self._top = centers.top
        self._id = f"hf{os.getpid()}"
        self.laptop = self._namespace(stack, "laptop")
        self.a, self.b = (self._center(stack, centers, name, number) for number, name in enumerate("ab", 1))
        centers.configure(
            "".join(f"Host {name}\nHostName 10.77.{n}.1\nHostKeyAlias {name}\n" for n, name in enumerate("ab", 1))
        )
        centers.known_hosts.write_text("".join(f"{center.name} {center.host_key}" for center in (self.a, self.b)))

    def _namespace(self, stack, name):
        name = f"{self._id}-{name}"
        _run(f"{program('ip')} netns add {name} && ip -n {name} link set lo up")
        stack.callback(_run, f"ip netns delete {name}")
        return name

    def _device(self, stack, namespace, name):
        line = ["ip", "netns", "exec", namespace, program("wireguard-go"), "--foreground", name]
        process = stack.enter_context(subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        stack.callback(process.terminate)
        eventually(lambda: os.path.exists(f"/run/wireguard/{name}.sock"))

    def _center(self, stack, centers, name, number):
        there = self._namespace(stack, name)
        near = f"{self._id}{name}l"
        far = f"{self._id}{name}c"
        _run(f"ip link add to-{name} netns {self.laptop} type veth peer name uplink netns {there}")
        secrets = [
            write(self._top / f"{device}.key", subprocess.check_output(["wg", "genkey"]), mode=0o600)
            for device in (near, far)
        ]
        public = [subprocess.check_output(["wg", "pubkey"], input=key.read_bytes()).decode().strip() for key in secrets]
        for end, (namespace, device, wire) in enumerate(((self.laptop, near, f"to-{name}"), (there, far, "uplink"))):
            own = 2 - end
            other = 1 + end
            self._device(stack, namespace, device)
            _run(
                f"ip -n {namespace} addr add 10.78.{number}.{own}/24 dev {wire} && "
                f"ip -n {namespace} link set {wire} up && "
                f"wg set {device} private-key {secrets[end]} listen-port {51820 + number} peer {public[1 - end]} "
                f"allowed-ips 10.77.{number}.{other}/32 endpoint 10.78.{number}.{other}:{51820 + number} && "
                f"ip -n {namespace} addr add 10.77.{number}.{own}/24 dev {device}"
            )
        _run(f"ip -n {there} link set {far} up")

        class Inside(Center):
            address = f"10.77.{number}.1"

            def _start(self, command, **options):
                return super()._start(["ip", "netns", "exec", there, *command], **options)

        return centers.start(name, kind=Inside)

    def command(self, name, state):
        return f"ip -n {self.laptop} link set {self._id}{name}l {state}"

    def switch(self, to):
        for name in sorted("ab", key=lambda name: name == to):
            _run(self.command(name, "up" if name == to else "down"))
