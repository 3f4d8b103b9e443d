import subprocess

from tests.support.waiting import find_free_port, is_listening, wait_until


class RedisServer:
    """A real redis-server on the loopback, with its files in `directory`."""

    def __init__(self, directory, *options):
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.command += ["--dir", str(directory), *options]

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port), description="Redis")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
