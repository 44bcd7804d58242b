"""The error that users see."""


class PixmetricsError(ValueError):
    """Something that the user can put right. The message is one line, with the cause and the cure."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise PixmetricsError(message)


class PixmetricsWarning(UserWarning):
    """Scores were made, but something about their images could mislead."""


class UnreadableError(PixmetricsError):
    """A whole shard or folder cannot be read. The rest of a job can still be done."""


class IncompleteError(PixmetricsError):
    """A job did all that it could, but some sources were unreadable."""

    def __init__(self, reasons: list[str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons

    def __str__(self) -> str:
        return f"the job is incomplete: {'; '.join(self.reasons)}"


def one_line(cause: BaseException) -> str:
    return " ".join(str(cause).split()) or type(cause).__name__
