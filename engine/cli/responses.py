def receptive_field() -> None:
    raise NotImplementedError


def selectivity() -> None:
    raise NotImplementedError


def relate() -> None:
    raise NotImplementedError


def probe() -> None:
    raise NotImplementedError


def gabors() -> None:
    raise NotImplementedError
