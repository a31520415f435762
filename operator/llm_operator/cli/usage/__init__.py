"""`llm-operator usage`"""

from collections.abc import Iterator
from datetime import UTC, datetime

import click

from llm_operator.api import labels, usage
from llm_operator.cli.common import kubectl
from llm_operator.cli.usage import periods, render
from llm_operator.controller.chargeback import split
from llm_operator.controller.chargeback.day import MONTH_LABEL, ROLE, Day, first_kept_day, months_between

DIMENSIONS = ("team", "namespace", "model", "key", "deployment", "product", "day")
# On the chart's Deployments.
RELEASE = f"{labels.NAME}={labels.MANAGER}"


def _dimensions(text: str) -> tuple[str, ...]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in DIMENSIONS:
            raise ValueError(f"{name!r} is not one of {', '.join(DIMENSIONS)}; separate several with commas")
    # A key's name is unique only in its namespace.
    if "key" in names and "namespace" not in names:
        names.insert(names.index("key"), "namespace")
    return tuple(dict.fromkeys(names))


@click.command("usage")
@click.option(
    "--by",
    type=_dimensions,
    default="team",
    show_default=True,
    metavar="NAMES",
    help=f"One or more of {', '.join(DIMENSIONS)}, with commas.",
)
@click.option("--period", metavar="PERIOD", help=f"{periods.FORMS}, in UTC.  [default: this month]")
@click.option("--team", metavar="NAME", help="Show only this team.")
@click.option(
    "-n",
    "--namespace",
    type=kubectl.namespace_name,
    metavar="NAME",
    default="llm-operator",
    show_default=True,
    help="The release's namespace.",
)
@kubectl.context_option
@click.option("-o", "--output", type=click.Choice(["json", "csv"]), help="Default: a table.")
def command(
    by: tuple[str, ...],
    period: str | None,
    team: str | None,
    namespace: str,
    context: str | None,
    output: str | None,
) -> None:
    """Report tokens, GPU-hours and cost for a period, from the daily totals in the cluster."""
    today = datetime.now(UTC).date()
    try:
        days = periods.parse(period or f"{today:%Y-%m}", today)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--period") from None
    if days.first < first_kept_day(today):
        days = days._replace(first=first_kept_day(today))
        click.echo(f"The report starts on {days.first}: earlier totals are not kept.", err=True)
    scope, columns = kubectl.Scope(namespace, context), (*by, "use")
    lines = (line for day in _stored(scope, days) for line in split.lines(day))
    groups = split.grouped((line for line in lines if team in (None, line[0].team)), columns)
    if not groups:
        _require_release(scope)
        whose = f" for team {team!r}" if team else ""
        click.echo(f"No usage is recorded{whose} from {days.first} to {days.last}.", err=True)
    click.echo(render.FORMATS[output](render.Report(days, columns, groups)), nl=False)


def _stored(scope: kubectl.Scope, days: periods.Period) -> Iterator[Day]:
    """A month at a time, which bounds the memory and each call's duration."""
    for month in months_between(*days):
        try:
            items = scope.items("configmaps", f"{usage.LABEL}={ROLE},{MONTH_LABEL}={month}")
        except kubectl.KubectlError as error:
            if "Forbidden" not in error.message:
                raise
            fix = f"Ask for permission to list ConfigMaps in namespace {scope.namespace}."
            raise click.ClickException(f"{error.message} {fix}") from None
        for item in items:
            # The name may go on, if the controller has set the object aside.
            if not any(f"-{day}" in item["metadata"]["name"] for day in days.each()):
                continue
            try:
                yield usage.from_config_map(item, Day)
            except usage.Unreadable as error:
                raise click.ClickException(
                    f"{error} Use the release that wrote it, choose another period, or delete it."
                ) from None


def _require_release(scope: kubectl.Scope) -> None:
    """An empty report from the wrong namespace would look like a month without usage."""
    try:
        deployments = scope.items("deployments.apps", RELEASE)
    except kubectl.KubectlError:
        return  # reading the totals takes no permission for this
    if not deployments:
        raise click.ClickException(
            f"Namespace {scope.namespace} has no release of llm-operator, and no usage for that period."
            " Give the release's namespace with --namespace."
        )
