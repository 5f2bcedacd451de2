class Stage:
    outputs: int
    work: int
    y_pitch: int
    surveys: int
    activation: int

def pitch(width: int) -> int: ...
