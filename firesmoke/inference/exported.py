def is_export(path):
    return False


def open_export(*a): ...
