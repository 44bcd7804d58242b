"""The error that users see."""


class PixmetricsError(ValueError):
    """Something that the user can put right. The message is one line, with the cause and the cure."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise PixmetricsError(message)
