"""The package's one exception."""


class Error(Exception):
    """A refusal or failure. `code` is the gRPC status as gRPC spells it, such as "NOT_FOUND"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def invalid(message: str) -> Error:
    return Error("INVALID_ARGUMENT", message)
