"""The --watch-namespace option, which the controller and the gateway share."""

import re

import click


def _checked(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
            raise click.BadParameter(
                f"{name!r} is not a namespace's name. Give one name, and repeat the option for more."
            )
    return tuple(dict.fromkeys(names))


watch_namespaces = click.option(
    "--watch-namespace",
    "watch_namespaces",
    multiple=True,
    callback=_checked,
    metavar="NAME",
    help="Serve only this namespace. Repeat it for more.  [default: all]",
)
