"""A TCP proxy on the loopback, between a client and a server that the test has started."""

import socket
import threading
from contextlib import suppress


class TcpProxy:
    def __init__(self, target):
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.is_refusing = False
        # The next `replies_to_drop` requests that contain `trigger` reach the server, but get no reply.
        self.replies_to_drop, self.trigger = 0, b""
        self._connections, self._stalled, self._closing = set(), set(), set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                try:
                    if self.is_refusing:
                        raise ConnectionRefusedError
                    server = socket.create_connection(self._target)
                except OSError:
                    client.close()
                    continue
                self._connections |= {client, server}
                for sockets in ((client, server), (server, client)):
                    threading.Thread(target=self._forward, args=sockets, daemon=True).start()

    def _forward(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and source not in self._closing:
                if self.replies_to_drop > 0 and self.trigger in data:
                    self.replies_to_drop -= 1
                    self._closing.add(sink)
                if source not in self._stalled:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def stall_connections(self):
        """Stop forwarding on the current connections, but keep them open."""
        self._stalled = set(self._connections)

    def close_connections(self):
        sockets, self._connections = self._connections, set()
        for connection in sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.close_connections()
