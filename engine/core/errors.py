"""The errors that users see."""

import errno

_OF_THE_MACHINE = errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EMFILE, errno.ENFILE


class PixmetricsError(ValueError):
    """A mistake that you can put right. It is a ``ValueError``, whose one line gives the cause and the cure.

    Example:
        >>> try:
        ...     pm.score("photos/", "luminence")
        ... except pm.PixmetricsError as error:
        ...     print(error)
        unknown metric 'luminence': did you mean luminance?
    """


def require(condition: object, message: str) -> None:
    if not condition:
        raise PixmetricsError(message)


class PixmetricsWarning(UserWarning):
    """Scores were made, but something about their images could mislead.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(record=True, action="always", category=pm.PixmetricsWarning) as caught:
        ...     table = pm.score(np.zeros((32, 32, 3), np.uint8), "luminance")
        >>> str(caught[0].message).partition(".")[0]
        'Enlarged to be scored: 1 image'
    """


class UnreadableError(PixmetricsError):
    """A whole shard or folder cannot be read. The rest of a job can still be done."""


class IncompleteError(PixmetricsError):
    """A job did all that it could, but some sources were unreadable. It is a :class:`PixmetricsError`.

    Attributes:
        reasons: A line for each source that could not be read.

    Example:
        >>> with open("cut.parquet", "w") as file:
        ...     print("This download was cut short.", file=file)
        >>> try:
        ...     pm.score_corpus("cut.parquet", "scores/", "luminance")
        ... except pm.IncompleteError as error:
        ...     print(len(error.reasons))
        1
    """

    def __init__(self, reasons: list[str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons

    def __str__(self) -> str:
        return f"the job is incomplete: {'; '.join(self.reasons)}"


def is_fault_of_machine(cause: BaseException) -> bool:
    """Whether an error says nothing of the file that was being read."""
    return isinstance(cause, MemoryError) or getattr(cause, "errno", None) in _OF_THE_MACHINE


def one_line(cause: BaseException) -> str:
    return " ".join(str(cause).split()) or type(cause).__name__
