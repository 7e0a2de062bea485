"""Optional dependencies."""

import importlib.util


def require_extra(extra: str, *modules: str) -> None:
    """Raise an ImportError that names the install command, if any of the modules is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise ModuleNotFoundError(
                f'This needs {module}. In a clone of gpflow_hetero, run: pip install ".[{extra}]"',
                name=module,
            )
