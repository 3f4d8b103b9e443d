"""Loaded by a dashboard under test. Blocks and logs DNS lookups and connections outside the loopback."""

import sys


def reject_external_address(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto"):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "localhost"):
        print(f"non-loopback address: {host}", file=sys.stderr, flush=True)
        raise OSError("only the loopback may be used")


sys.addaudithook(reject_external_address)
