def gabors() -> None:
    raise NotImplementedError
