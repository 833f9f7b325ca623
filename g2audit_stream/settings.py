"""Settings: from flags, then `G2AUDIT_*` variables, then a TOML file."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
)

from g2audit_stream import times
from g2audit_stream.core.memory_limit import in_bytes, set_limit
from g2audit_stream.core.sides import Side
from g2audit_stream.errors import BadInput
from g2audit_stream.formats.events.source import Fields, Format, Source
from g2audit_stream.formats.urls import scheme_of
from g2audit_stream.spelling import spelled

VARIABLE_PREFIX = "G2AUDIT_"

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]


class SettingsSection(BaseModel):
    # A misspelt key would otherwise leave a default in force without a word.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _milliseconds(text: object) -> int:
    try:
        return round(times.parse_duration(str(text)) * 1000)
    except BadInput as error:
        raise ValueError(error) from None


Duration = Annotated[int, BeforeValidator(_milliseconds)]


class TopicSettings(SettingsSection):
    name: str
    side: Side = "newer"
    format: Format = "native"
    fields: Fields = Fields()
    alone: list[StrictStr | StrictInt] = []  # entity ids that mean "stands alone"
    run_gap: Annotated[Duration, Field(gt=0)] | None = None  # a silence that ends a run
    schema_registry: SecretStr | None = None  # its URL, which may hold a login
    engine: str | None = None  # Senzing's gRPC server, for the format senzing-info
    engine_tls: bool = False
    engine_ca_file: Path | None = None
    engine_cert_file: Path | None = None
    engine_key_file: Path | None = None

    @property
    def source(self) -> Source:
        return Source(self.format, self.fields, frozenset(str(id_).strip() for id_ in self.alone))


class AuditSettings(SettingsSection):
    topics: list[TopicSettings] = []
    rules: dict[str, dict[str, Any]] = {}  # by name; `alerts` checks them
    # Each replaces, for this audit, the setting of its name.
    webhook: SecretStr | None = None
    slack_webhook: SecretStr | None = None
    alertmanager: SecretStr | None = None


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "g2audit"


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write it as https://HOST")
    return url


def _lasting(text: str) -> str:
    with suppress(BadInput):
        if times.parse_duration(text) >= 60:
            return text
    raise ValueError("give a minute or more, as in 12h or 30d")


def _log_size(value: object) -> object:
    with suppress(ValidationError):
        size = value if value == "auto" else TypeAdapter(ByteSize).validate_python(value)
        if not isinstance(size, int) or 2**20 <= size < 2**60:
            return size
    raise ValueError("give auto, or 1MiB or more, as in 500MB or 2GB")


class Settings(SettingsSection):
    """docs/operators/configuration.md describes each."""

    audit: str = "default"
    redis: SecretStr | None = None
    data_dir: Path = Field(default_factory=_default_data_dir)
    change_log_size: Annotated[int | Literal["auto"], BeforeValidator(_log_size)] | None = None
    change_log_age: Annotated[str, AfterValidator(_lasting)] | None = None
    memory_limit: Annotated[int, BeforeValidator(in_bytes)] | None = None

    host: str = "127.0.0.1"
    port: int = Field(8420, ge=1, le=65535)
    token: SecretStr | None = None
    read_token: SecretStr | None = None
    public_url: Annotated[str, AfterValidator(_web_address)] | None = None

    kafka: str | None = None
    topic: str | None = None
    prior_topic: str | None = None
    kafka_outputs: bool = True
    kafka_tls: bool = False
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_sasl_mechanism: Mechanism | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_oauth_url: str | None = None
    kafka_oauth_scope: str | None = None
    kafka_oauth_extensions: str | None = None
    kafka_aws_region: str | None = None

    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_token: SecretStr | None = None
    schema_registry_ca_file: Path | None = None
    schema_registry_cert_file: Path | None = None
    schema_registry_key_file: Path | None = None

    webhook: SecretStr | None = None
    slack_webhook: SecretStr | None = None
    alertmanager: SecretStr | None = None

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    audits: dict[str, AuditSettings] = {}

    @property
    def own(self) -> AuditSettings:
        """The file's section for the chosen audit."""
        return self.audits.get(self.audit) or AuditSettings()

    @property
    def topics(self) -> list[TopicSettings]:
        """A topic named by flag or variable replaces the file's topics for that side."""
        topics = self.own.topics
        chosen: dict[Side, str | None] = {"newer": self.topic, "prior": self.prior_topic}
        for side, name in chosen.items():
            if name is not None:
                described = [t for t in topics if (t.name, t.side) == (name, side)]
                others = [t for t in topics if t.side != side]
                topics = others + (described or [TopicSettings(name=name, side=side)])
        return topics

    def of(self, audit: str) -> "Settings":
        """The settings of that audit. `topic` and `prior_topic` apply only to the chosen audit."""
        own = {name: section for name, section in self.audits.items() if name == audit}
        topics = {} if audit == self.audit else {"topic": None, "prior_topic": None}
        return self.model_copy(update={"audit": audit, "audits": own, **topics})

    def awaited(self, audit: str) -> list[str]:
        """The topics that a gate waits for. Beside a named audit, `topic` may be another's."""
        own = self.of(audit)
        topics = own.own.topics if "audit" in self.model_fields_set else own.topics
        return [topic.name for topic in topics]

    @property
    def served(self) -> list[str]:
        """The audits that a worker serves: the one that is named, or else all that are set up."""
        if "audit" in self.model_fields_set or not self.audits:
            return [self.audit]
        return sorted({*self.audits, *([self.audit] if self.topics else [])})

    @property
    def url(self) -> str:
        """Where people reach the dashboard."""
        host = {"0.0.0.0": "localhost", "::": "localhost"}.get(self.host, self.host)
        own = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
        return (self.public_url or own).rstrip("/")


_CONFIG = f"{VARIABLE_PREFIX}CONFIG"
_VARIABLES = {
    VARIABLE_PREFIX + name.upper(): name for name in Settings.model_fields if name != "audits"
}


def _variable(name: str) -> str | None:
    """A value that came from a file, as a Kubernetes secret may, often keeps its line's end."""
    return os.environ.get(name, "").rstrip("\r\n") or None


def unknown_variables() -> list[str]:
    """The `G2AUDIT_*` variables that name no setting. Other tools set some, so they are allowed."""
    ours = {name for name in os.environ if name.startswith(VARIABLE_PREFIX)}
    return sorted(ours - {*_VARIABLES, _CONFIG})


def load_settings(config: Path | str | None = None, **flags: object) -> Settings:
    """A flag that is None, or a variable that is empty, is not set.

    A `memory_limit` takes effect here, for the whole process.
    """
    if flags.get("redis") and flags.get("data_dir"):
        raise BadInput(
            spelled("--data-dir is for the embedded server: give it or --redis, not both")
        )
    if config == "":
        raise BadInput("setting config is empty: give it a value, or leave it out")
    config = config or _variable(_CONFIG)
    variables = {name: _variable(variable) for variable, name in _VARIABLES.items()}
    merged: dict[str, object] = {}
    for layer in (_read(Path(config)) if config else {}, variables, flags):
        given = {name: value for name, value in layer.items() if value is not None}
        if empty := [name for name, value in given.items() if value == ""]:
            raise BadInput(f"setting {empty[0]} is empty: give it a value, or leave it out")
        if "data_dir" in given and "redis" not in given:
            merged.pop("redis", None)  # asking for a data folder is asking for the embedded server
        merged |= given
    try:
        settings = Settings.model_validate(merged)
    except ValidationError as error:
        raise BadInput(f"setting {first_problem(error)}") from None
    if settings.memory_limit:
        set_limit(settings.memory_limit)
    return settings


def first_problem(error: ValidationError) -> str:
    """One line, and never the value, which may be a secret."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {in_words(problem)}"


def in_words(problem: Mapping[str, Any]) -> str:
    """What one of Pydantic's errors says is wrong."""
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return "there is no such key"
    return str(problem["msg"]).removeprefix("Value error, ")


def _read(path: Path) -> Mapping[str, object]:
    if scheme := scheme_of(path):
        raise BadInput(f"cannot read settings from {scheme}://; give a local file")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None
