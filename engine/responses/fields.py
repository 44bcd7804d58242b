def receptive_field() -> None:
    raise NotImplementedError
