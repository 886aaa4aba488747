"""User-facing exceptions. Their messages are shown verbatim in HTTP responses and on the command line."""


class LoamlightError(Exception):
    """The input or a setting is invalid. The message gives the cause."""


class NotFoundError(LoamlightError):
    """No model, batch, result or calibration has the requested name or id."""


class ConflictError(LoamlightError):
    """Two requested options or resources are incompatible."""


class LimitExceededError(LoamlightError):
    """A request is larger than a configured limit."""


class ServiceOverloadedError(LoamlightError):
    """The service has no capacity for another request."""

    def __init__(self) -> None:
        super().__init__("The service is at capacity. Send the request again shortly.")
