"""PyTorch's TCPStore, through its own server and client. This runs in a Python that has torch.

tcpstore.py server                   prints its port
tcpstore.py client PORT FILE COUNT   makes COUNT connections; then, for each number on stdin, gets
                                     the file's bytes that many times and prints how many were wrong
"""

import concurrent.futures
import pathlib
import socket
import sys

from torch.distributed import TCPStore


def serve():
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    print(store.port, flush=True)
    sys.stdin.read()


def get(port, path, count):
    stored = pathlib.Path(path).read_bytes()
    stores = [TCPStore("127.0.0.1", int(port)) for _ in range(int(count))]
    stores[0].set("rank", stored)

    def wrong(store, times):
        return sum(store.get("rank") != stored for _ in range(times))

    with concurrent.futures.ThreadPoolExecutor(len(stores)) as pool:
        for line in sys.stdin:
            shares = [int(line) // len(stores)] * len(stores)
            print(sum(pool.map(wrong, stores, shares)), flush=True)


if __name__ == "__main__":
    {"server": serve, "client": get}[sys.argv[1]](*sys.argv[2:])
