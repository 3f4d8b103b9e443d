"""Run code in a subprocess, so that a hang or a crash costs one request and not the calling process.

    client --starts--> supervisor --forks--> server --starts--> any other processes

The server executes requests one at a time. The supervisor executes none, so it can always kill the whole process
tree and delete the temporary directory. It does so when the server exits, and when the client exits for any reason.
"""
