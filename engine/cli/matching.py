def match() -> None:
    raise NotImplementedError
