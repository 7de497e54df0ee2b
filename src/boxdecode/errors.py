"""The one error that boxdecode raises."""


class BoxDecodeError(ValueError):
    """A refusal. `field` names the argument or tensor at fault."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(field, reason)
        self.field = field
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}"
