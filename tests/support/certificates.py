"""Make throwaway certificate authorities and certificates, as PEM files."""

import datetime
import ipaddress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

LOOPBACK = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]


class Pair(NamedTuple):
    cert_file: Path
    key_file: Path


class Authority:
    """Its certificate is in `ca_file`, and what it issues goes beside that."""

    def __init__(self, folder, name="ca"):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = name
        self.ca_file = Path(folder) / f"{name}.pem"
        self.ca_file.write_bytes(self._sign(name, self._key, x509.BasicConstraints(True, None)))

    def issue(self, name, dns_names=()):
        """For a client, or for a server on loopback or, if given, at `dns_names`."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([*map(x509.DNSName, dns_names)] or LOOPBACK)
        pair = Pair(*(self.ca_file.with_name(f"{name}.{end}") for end in ("crt", "key")))
        pair.cert_file.write_bytes(self._sign(name, key, names))
        pair.key_file.write_bytes(
            key.private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
        )
        return pair

    def _sign(self, name, key, extension):
        now = datetime.datetime.now(datetime.UTC)
        return (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string(f"CN={self._name}"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(hours=1))
            .not_valid_after(now + datetime.timedelta(days=1))
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )
