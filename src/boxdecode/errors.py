"""The one error that boxdecode raises."""


class BoxDecodeError(ValueError):
    """Every refusal is this `ValueError`.

    Attributes:
        field: the argument or tensor at fault.
        reason: what is wrong with it, and what to give instead.

    Example:
        try:
            decoder(outputs, image_size=(0, 0))
        except bd.BoxDecodeError as error:
            print(error.field, error.reason)
    """

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(field, reason)
        self.field = field
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}"
