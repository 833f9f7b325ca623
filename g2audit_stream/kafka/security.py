"""How every Kafka client of ours connects: the address, TLS and SASL."""

import re
import ssl
from typing import TypedDict

from g2audit_stream.errors import BadInput
from g2audit_stream.settings import Settings

_ADDRESS = re.compile(r"(\[[\da-fA-F:.]+\]|[\w-]{1,63}(\.[\w-]{1,63})*\.?)(:(?P<port>\d{1,5}))?")


class ClientOptions(TypedDict):
    """Arguments that all of aiokafka's clients take."""

    bootstrap_servers: list[str]
    client_id: str
    security_protocol: str
    ssl_context: ssl.SSLContext | None
    sasl_mechanism: str
    sasl_plain_username: str | None
    sasl_plain_password: str | None


def client_options(settings: Settings) -> ClientOptions:
    login = (settings.kafka_sasl_mechanism, settings.kafka_username, settings.kafka_password)
    if any(login) and not all(login):
        raise BadInput("SASL needs all of kafka_sasl_mechanism, kafka_username and kafka_password")
    mechanism, username, password = login
    tls = _tls(settings)
    return ClientOptions(
        bootstrap_servers=_addresses(settings.kafka),
        client_id="g2audit",
        security_protocol=("SASL_" if mechanism else "") + ("SSL" if tls else "PLAINTEXT"),
        ssl_context=tls,
        sasl_mechanism=mechanism or "PLAIN",
        sasl_plain_username=username,
        sasl_plain_password=password.get_secret_value() if password else None,
    )


def _addresses(kafka: str | None) -> list[str]:
    addresses = [address.strip() for address in (kafka or "").split(",")]
    for address in addresses:
        match = _ADDRESS.fullmatch(address)
        if not match or int(match["port"] or 0) > 65535:
            # Not quoted, since it may be a URL with a password.
            raise BadInput("give Kafka's address as --kafka HOST:PORT, with commas between several")
    return addresses


def _tls(settings: Settings) -> ssl.SSLContext | None:
    """Naming any of the files turns TLS on."""
    ca, cert, key = settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file
    if not (settings.kafka_tls or ca or cert or key):
        return None
    if key and not cert:
        raise BadInput("kafka_key_file needs kafka_cert_file beside it")
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            context.load_cert_chain(cert, key, password="")  # or OpenSSL would prompt for one
    except OSError as error:
        files = ", ".join(str(file) for file in (ca, cert, key) if file)
        raise BadInput(f"cannot use {files} for TLS with Kafka: {error.strerror}") from None
    return context
