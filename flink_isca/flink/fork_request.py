"""What Flink runs in place of Python. It asks `fork_server` for a worker, and waits for its end."""

import contextlib
import json
import os
import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    folder, *arguments = sys.argv[1:]
    if arguments[:2] == ["-m", "pyflink.fn_execution.beam.beam_boot"]:
        server = socket.socket(socket.AF_UNIX)
        # The server may have been killed, or never have got ready.
        with contextlib.suppress(ConnectionRefusedError, FileNotFoundError):
            with contextlib.chdir(folder):
                server.connect("socket")
            socket.send_fds(server, [b"\0"], [0, 1, 2])
            # Beam would unpickle what it finds in this folder, which by default is /tmp.
            arguments.append(f"--semi_persist_dir={folder}")
            request = json.dumps([arguments, str(Path.cwd()), dict(os.environ)])
            server.sendall(f"{request}\n".encode())
            server.recv(1)
            sys.exit()
    os.execv(sys.executable, [sys.executable, *arguments])
