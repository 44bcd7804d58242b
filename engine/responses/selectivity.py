def selectivity() -> None:
    raise NotImplementedError
