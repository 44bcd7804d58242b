def relate() -> None:
    raise NotImplementedError
