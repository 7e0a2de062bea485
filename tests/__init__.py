# Without this file, any `tests` package that a dependency installs would hide this one.
