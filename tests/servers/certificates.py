"""A throw-away certificate authority, and one certificate for both servers and clients."""

import subprocess
from pathlib import Path

from tests.servers import HOST
from tests.servers.process import tool


class Certificates:
    """`cert` names 127.0.0.1 only, so connecting to `localhost` fails the host name check."""

    def __init__(self, folder):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.ca, ca_key = folder / "ca.pem", folder / "ca.key"
        self.cert, self.key = folder / "cert.pem", folder / "cert.key"
        _issue(
            "test authority",
            self.ca,
            ca_key,
            ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"],
        )
        _issue(
            "test",
            self.cert,
            self.key,
            [f"subjectAltName=IP:{HOST}"],
            "-CA",
            self.ca,
            "-CAkey",
            ca_key,
        )


def _issue(name, cert, key, extensions, *signer):
    command = [tool("openssl"), "req", "-config", "/dev/null", "-x509", "-nodes", "-days", "7"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-subj", f"/CN={name}", "-out", cert, "-keyout", key, *signer]
    for extension in extensions:
        command += ["-addext", extension]
    subprocess.run(command, check=True, capture_output=True)
