def equalize() -> None:
    raise NotImplementedError
