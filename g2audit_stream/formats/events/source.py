"""How a topic's messages are written. Settings import this, so it stays free of Polars."""

from dataclasses import asdict, dataclass, field
from typing import Literal, get_args

from g2audit_stream import limits
from g2audit_stream.errors import BadInput

Format = Literal["native", "senzing", "senzing-info", "debezium", "json"]


@dataclass(frozen=True)
class Fields:
    """Where each part of a per-record event is: a dotted path in JSON, or a Debezium column."""

    data_source: str = "data_source"
    record_id: str = "record_id"
    entity_id: str = "entity_id"
    match_key: str = "match_key"
    # These two change what applies, so a column that happens to have the name is not read unasked.
    version: str | None = None
    deleted: str | None = None
    constant_data_source: str | None = None

    def __post_init__(self) -> None:
        paths = asdict(self)
        constant = paths.pop("constant_data_source")
        for name, path in paths.items():
            if path is None and name in ("version", "deleted"):
                continue
            if not isinstance(path, str) or not all(path.split(".")):
                raise BadInput(f"fields.{name} is {path!r}: name a field, such as id or record.id")
        if self.record_id.lower() == self.entity_id.lower():
            raise BadInput(f"fields.record_id and fields.entity_id both name {self.record_id!r}")
        if constant is None:
            return
        if not isinstance(constant, str) or len(constant.encode()) > limits.ID_BYTES:
            raise BadInput(
                f"fields.constant_data_source must be text of at most {limits.ID_BYTES} bytes"
            )
        if self.data_source != Fields.data_source:
            raise BadInput("give fields.data_source or fields.constant_data_source, not both")

    @property
    def names_data_source(self) -> bool:
        """Then an event without one is a mistake, not a record with an empty data source."""
        return self.data_source.lower() != Fields.data_source


@dataclass(frozen=True)
class Source:
    format: Format = "native"
    fields: Fields = field(default_factory=Fields)
    alone: frozenset[str] = frozenset()  # entity ids that mean "stands alone"

    def __post_init__(self) -> None:
        if self.format not in get_args(Format):
            known = ", ".join(get_args(Format))
            raise BadInput(f"{self.format!r} is not an event format: use one of {known}")
        if self.format not in ("debezium", "json") and self.fields != Fields():
            raise BadInput(
                f"the {self.format} format has fixed field names: "
                "remove fields, or use the json or debezium format"
            )
        if self.alone and self.format.startswith("senzing"):
            raise BadInput("Senzing gives every record a real entity: remove alone")

    @property
    def reads_native(self) -> bool:
        """Whether it finds the ids in a native per-record event."""
        names = "data_source", "record_id", "entity_id"
        is_renamed = any(getattr(self.fields, name).lower() != name for name in names)
        return not (is_renamed or self.format.startswith("senzing"))
