"""What may stand between pqfs and an origin: a proxy, and TLS under a private authority."""

import contextlib
import datetime
import ipaddress
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@contextlib.contextmanager
def proxy(port: int) -> Iterator[tuple[str, list[str]]]:
    """Passes everything to one loopback port. Yields its URL, and the first line of each connection so far."""
    lines: list[str] = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            head = self.request.recv(65536)
            lines.append(head.decode().partition("\r\n")[0])
            with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as server:
                if head.startswith(b"CONNECT "):
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    server.sendall(head)
                other = {server: self.request, self.request: server}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", lines
        finally:
            server.shutdown()


def certificates(folder: Path) -> tuple[Path, Path]:
    """Writes a new authority's certificate, and a key with a certificate from it for 127.0.0.1."""
    now, day, pem = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(1), serialization.Encoding.PEM
    authority_key, server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def issue(name: str, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType) -> bytes:
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={text}") for text in ("authority", name))
        draft = x509.CertificateBuilder(issuer, subject, key.public_key(), 1 + len(name), now - day, now + day)
        return draft.add_extension(extension, critical=False).sign(authority_key, hashes.SHA256()).public_bytes(pem)

    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    private = server_key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "authority.pem").write_bytes(issue("authority", authority_key, x509.BasicConstraints(True, None)))
    (folder / "server.pem").write_bytes(private + issue("server", server_key, address))
    return folder / "authority.pem", folder / "server.pem"
