"""The command line of a program that is written in Go."""

from collections.abc import Collection, Sequence


def parse_go_flags(arguments: Sequence[str], switches: Collection[str] = ()) -> dict[str, str]:
    """A flag has one dash or two. Unless it is a switch, its value follows `=` or comes next."""
    flags = {}
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if not argument.startswith("-"):
            continue
        name, equals, value = argument.lstrip("-").partition("=")
        if not equals:
            value = "true" if name in switches or following.startswith("-") else following
        flags[name] = value
    return flags
