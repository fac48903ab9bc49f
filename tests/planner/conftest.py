from tests.planner import support

_NAMES = {text: name.lower() for name, text in vars(support).items() if name.endswith("_ENGINE")}


def pytest_make_parametrize_id(val):
    """An executable's bytes make a poor name for a test."""
    return _NAMES.get(val) if isinstance(val, str) else None
