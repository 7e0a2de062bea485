"""How messages name modules."""


def in_a_sentence(title: str) -> str:
    """A title such as "Module 'A'" without its capital, but with the user's own."""
    return title[:1].lower() + title[1:]
