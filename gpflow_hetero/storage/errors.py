"""Why a file is refused. `save` and `load` each word it as a ValueError of their own."""


class Refusal(Exception):  # noqa: N818
    """:ivar index: the object at fault, by its position in the description, if that is known."""

    def __init__(self, verdict: str, detail: str) -> None:
        super().__init__(verdict, detail)
        self.verdict, self.detail = verdict, detail
        self.index: int | None = None


def corrupt(detail: str) -> Refusal:
    return Refusal("is corrupt", detail)


def foreign(detail: str) -> Refusal:
    return Refusal("is not a gpflow_hetero file", f"{detail} Only files from save() can be loaded.")
