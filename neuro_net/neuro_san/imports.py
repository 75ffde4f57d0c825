"""Makes users' imports of neuro-san's public interfaces resolve to ours."""


def install() -> None:
    """Call before any project code is imported."""
