"""The names of an audit's keys for alerts."""

from g2audit_stream.store.keys import Keys


class AlertKeys:
    def __init__(self, keys: Keys) -> None:
        # Format 1's name is avoided: old workers renew that lease but cannot check the rules.
        self.lease = keys.of("alerts:leader")
        self.checked = keys.of("alerts:checked")
        self.memory = keys.of("alerts:memory")
        self.read = keys.of("alerts:read")
        self.token = keys.of("alerts:token")
        self.slices = keys.of("alerts:slices")
        self.open = keys.of("alerts:open")
        self.resolved = keys.of("alerts:resolved")
        self.silence = keys.of("alerts:silence")
        self.adoption = keys.of("alerts:adoption")
        self.baseline_lost = keys.of("alerts:baseline_lost")
        self.deliveries = keys.of("alerts:deliveries")
        self._keys = keys

    def outbox(self, receiver: str) -> str:
        return self._keys.of(f"alerts:outbox:{receiver}")
