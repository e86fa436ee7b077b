"""An emulated link under the kernel's own TCP: delay, line rate, a bounded queue and random loss.

It needs root and a network namespace of its own (`unshare -n`). Packets sent to 127.0.0.2 come back
from it, so a server on 127.0.0.1 is reached at 127.0.0.2 across the link. The server ports share one line.

    python lossy_link.py RTT_MS MBIT_PER_S LOSS PORT...
"""

import collections
import fcntl
import heapq
import itertools
import os
import random
import select
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

FAR_ADDRESS = "127.0.0.2"
QUEUE_SECONDS = 0.05
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


def open_device() -> int:
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("Run this in a network namespace of its own: unshare -n")
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", b"lossy", TUN_WITHOUT_HEADER))
    Path("/proc/sys/net/ipv4/conf/all/route_localnet").write_text("1")
    Path("/proc/sys/net/ipv4/conf/lossy/accept_local").write_text("1")
    for line in (
        "address flush dev lo",
        "address add 127.0.0.1/32 dev lo",
        "link set lossy up txqueuelen 10000",
        # CUBIC is what laptops and centers mostly run.
        f"route add {FAR_ADDRESS} dev lossy src 127.0.0.1 congctl cubic",
    ):
        subprocess.run(["ip", *line.split()], check=True)
    return device


def carry(device: int, rtt_s: float, bytes_per_s: float, loss: float, ports: set[int]) -> None:
    chance, order = random.Random(1), itertools.count()
    free_at: dict[bool, float] = collections.defaultdict(float)
    under_way: list[tuple[float, int, bytes]] = []
    while True:
        now = time.monotonic()
        while under_way and under_way[0][0] <= now:
            os.write(device, heapq.heappop(under_way)[2])
        if not select.select([device], [], [], under_way[0][0] - now if under_way else None)[0]:
            continue
        packet, now = os.read(device, 2048), time.monotonic()
        if packet[0] != 0x45 or chance.random() < loss:
            continue
        line = struct.unpack_from(">H", packet, 22)[0] in ports  # whether the packet goes to a server
        if free_at[line] - now < QUEUE_SECONDS:
            free_at[line] = max(free_at[line], now) + len(packet) / bytes_per_s
            # Swapping the two addresses leaves every checksum as it is.
            turned = packet[:12] + packet[16:20] + packet[12:16] + packet[20:]
            heapq.heappush(under_way, (free_at[line] + rtt_s / 2, next(order), turned))


if __name__ == "__main__":
    rtt_ms, mbit, loss, *ports = sys.argv[1:]
    tun = open_device()
    print("ready", flush=True)
    carry(tun, float(rtt_ms) / 1000, float(mbit) * 1e6 / 8, float(loss), set(map(int, ports)))
