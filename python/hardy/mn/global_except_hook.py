"""In ChainerMN a script had to ask that an exception on one rank end the job. Here it always does."""


def add_hook() -> None:
    """Does nothing."""
