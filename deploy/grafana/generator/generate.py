"""Writes the dashboards into the folder that is its argument. `scripts/lint-deploy --fix` runs it."""

import sys
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

import centre
import communication
import job
import promql as q
from panels import SOURCE, AnyPanel

TAG = "rankspan"


def choice(name: str, label: str, *matchers: str) -> dashboard.QueryVariable:
    """Its values are those of a label, newest first. Grafana chooses the first."""
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"query_result({q.newest_first(label, *matchers)})")
        .regex(f'/{label}="(.*)"}}/')
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.DISABLED)
    )


def build(name: str, title: str, panels: list[AnyPanel], *, of_run: bool) -> model.Dashboard:
    others = dashboard.DashboardLink("rankspan").type(model.DashboardLinkType.DASHBOARDS)
    built = (
        dashboard.Dashboard(f"rankspan: {title}")
        .uid(f"rankspan-{name}")
        .tags([TAG])
        .time("now-30m", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags([TAG]).include_vars(True).keep_time(True))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Metrics").type("prometheus")
        )
    )
    if of_run:
        built.with_variable(choice("job", "hpc_job_id"))
        built.with_variable(choice("run", "hpc_run_id", 'hpc_job_id="$job"'))
    for number, panel in enumerate(panels, start=1):
        built.with_panel(panel.id(number))
    whole = built.build()
    for link in whole.links or []:
        # The builder's default hides the links in a menu.
        link.placement = None  # type: ignore[assignment]
    return whole


def main() -> None:
    dashboards = [
        build("jobs", "all jobs", centre.job_panels(), of_run=False),
        build("job", "job", job.panels(), of_run=True),
        build("communication", "communication", communication.panels(), of_run=True),
        build("pgas", "GASNet and PGAS", communication.pgas_panels(), of_run=True),
        build("health", "health", centre.health_panels(), of_run=False),
    ]
    for built in dashboards:
        text = JSONEncoder(sort_keys=True, indent=1).encode(built)
        Path(sys.argv[1], f"{built.uid}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
