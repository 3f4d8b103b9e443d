"""A loopback server that implements parts of HTTP and S3, with injectable failures."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

ACCESS_KEY = "right-key"


class FileServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), FileRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # By path. For S3, which serves what is under /bucket, that is /bucket/KEY.
        self.files = {}
        # The number of upcoming downloads to truncate.
        self.truncation_count = 0
        # By path, the headers to add to a download.
        self.headers = {}
        # The status and the Retry-After header of the next responses.
        self.throttled_responses = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class FileRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle_request(self):
        url, files = urlsplit(self.path), self.server.files
        path, query = unquote(url.path), {name: values[0] for name, values in parse_qs(url.query).items()}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_signed = f"Credential={ACCESS_KEY}/" in self.headers.get("Authorization", "")
        if path.startswith("/private") or (path.startswith("/bucket") and not is_signed):
            self.send_content(
                403, b"<Error><Code>InvalidAccessKeyId</Code><Message>Unknown key</Message></Error>"
            )
        elif self.server.throttled_responses:
            status, retry_after = self.server.throttled_responses.pop(0)
            self.send_content(status, headers={"Retry-After": retry_after})
        elif "list-type" in query:
            self.send_content(200, self.format_listing(query.get("prefix", "")))
        elif self.command == "PUT":
            files[path] = body
            self.send_content(200)
        elif path not in files:
            self.send_content(404, b"<Error><Code>NoSuchKey</Code></Error>")
        elif self.command == "DELETE":
            del files[path]
            self.send_content(200)
        else:
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
            truncate = self.command == "GET" and self.server.truncation_count > 0
            if truncate:
                self.server.truncation_count -= 1
            self.send_content(200, files[path][start:], truncate, self.server.headers.get(path))

    do_GET = do_HEAD = do_PUT = do_DELETE = handle_request

    def format_listing(self, prefix):
        entries = "".join(
            f"<Contents><Key>{path.removeprefix('/bucket/')}</Key><Size>{len(content)}</Size></Contents>"
            for path, content in sorted(self.server.files.items())
            if path.startswith(f"/bucket/{prefix}")
        )
        return f"<ListBucketResult><KeyCount>{entries.count('<Key>')}</KeyCount>{entries}</ListBucketResult>".encode()

    def send_content(self, status, content=b"", truncate=False, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            # Truncated at the end of a line, so that the received part is a valid table.
            self.wfile.write(content[: content.find(b"\n", len(content) // 2) + 1] if truncate else content)

    def log_message(self, *_):
        pass
