"""The few kinds of panel that the dashboards are made of, built with Grafana's Foundation SDK."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    dashboard,
    heatmap,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import table as tables
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")

AnyPanel = stat.Panel | timeseries.Panel | tables.Panel | bargauge.Panel | heatmap.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, tables.Panel, bargauge.Panel, heatmap.Panel)


@dataclass(frozen=True)
class Column:
    """Without a title it only adds its labels to the rows."""

    title: str
    expression: str
    unit: str = "short"


def query(expression: str, legend: str = "__auto", name: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(name).expr(expression).legend_format(legend)


def titled(panel: P, title: str, description: str) -> P:
    return panel.title(title).description(description).datasource(SOURCE).span(12).height(9)


def colours(scheme: model.FieldColorModeId) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(scheme)


def steps(lowest: str, *higher: tuple[float, str]) -> dashboard.ThresholdsConfig:
    bounds = [model.Threshold(value=value, color=colour) for value, colour in higher]
    absolute = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return absolute.steps([model.Threshold(color=lowest), *bounds])


def last_value() -> options.ReduceDataOptions:
    return options.ReduceDataOptions().calcs(["lastNotNull"])


def number(title: str, description: str, expression: str, legend: str = "") -> stat.Panel:
    """One figure. With a legend, the words are shown above it."""
    mode = common.BigValueTextMode.VALUE_AND_NAME if legend else common.BigValueTextMode.VALUE
    return (
        titled(stat.Panel(), title, description)
        .with_target(query(expression, legend or "__auto").instant())
        .reduce_options(last_value())
        .graph_mode(common.BigValueGraphMode.NONE)
        .text_mode(mode)
        .thresholds(steps("text"))
        .unit("short")
        .span(4)
        .height(4)
    )


def alarm(title: str, description: str, expression: str) -> stat.Panel:
    """A count that should be zero."""
    return number(title, description, expression).thresholds(steps("green", (1, "red")))


def efficiency(title: str, description: str, expression: str) -> stat.Panel:
    scale = steps("red", (0.6, "orange"), (0.8, "green"))
    return number(title, description, expression).unit("percentunit").decimals(0).thresholds(scale)


def lines(title: str, description: str, unit: str, curves: Mapping[str, str]) -> timeseries.Panel:
    """`curves` has each expression under its legend."""
    legend = options.VizLegendOptions().show_legend(True).placement(common.LegendPlacement.BOTTOM)
    panel = titled(timeseries.Panel(), title, description).unit(unit).min(0)
    for name, (words, expression) in zip("ABCD", curves.items(), strict=False):
        panel.with_target(query(expression, words, name).range())
    return panel.legend(legend.display_mode(common.LegendDisplayMode.LIST))


def stacked(panel: timeseries.Panel) -> timeseries.Panel:
    stacking = options.StackingConfig().mode(common.StackingMode.NORMAL)
    return panel.stacking(stacking).fill_opacity(60)


def bars(title: str, description: str, unit: str, legend: str, expression: str) -> bargauge.Panel:
    return (
        titled(bargauge.Panel(), title, description)
        .with_target(query(f"sort_desc({expression})", legend).instant())
        .reduce_options(last_value())
        .orientation(common.VizOrientation.HORIZONTAL)
        .display_mode(common.BarGaugeDisplayMode.BASIC)
        .text(options.VizTextDisplayOptions().title_size(14).value_size(16))
        .thresholds(steps("blue"))
        .unit(unit)
        .min(0)
    )


def heat(
    title: str, description: str, expression: str, legend: str, most: float | None = None
) -> heatmap.Panel:
    """A row for each series. The colours run from zero to `most`, or else to the largest value."""
    shades = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Blues").steps(64)
    shades = shades.min(0) if most is None else shades.min(0).max(most)
    panel = titled(heatmap.Panel(), title, description).calculate(False).color(shades)
    return panel.with_target(query(expression, legend).range()).max_data_points(240)


def transformation(name: str, **settings: object) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(id_val=name, options=settings)


def setting(name: str, value: object) -> model.DynamicConfigValue:
    return model.DynamicConfigValue(id_val=name, value=value)


def rows(expression: str, name: str = "A") -> prometheus.Dataquery:
    return query(expression, name=name).instant().format(PromQueryFormat.TABLE)


def table(
    title: str, description: str, labels: Mapping[str, str], columns: Sequence[Column]
) -> tables.Panel:
    """A row for each value of the labels, which are given with their titles. The first column sorts."""
    panel, titles = titled(tables.Panel(), title, description).min_width(110), dict(labels)
    for name, column in zip("ABCDEFGH", columns, strict=False):
        panel.with_target(rows(column.expression, name))
        if not column.title:
            continue
        panel.override_by_name(column.title, [setting("unit", column.unit)])
        # Grafana adds the query's name only where there are several.
        titles[f"Value #{name}" if len(columns) > 1 else "Value"] = column.title
    order = {field: place for place, field in enumerate(titles)}
    return (
        panel.with_transformation(transformation("merge"))
        .with_transformation(transformation("filterFieldsByName", include={"names": list(titles)}))
        .with_transformation(transformation("organize", indexByName=order, renameByName=titles))
        .sort_by([options.TableSortByFieldState().display_name(columns[0].title).desc(True)])
    )


def in_words(panel: tables.Panel, column: str, words: Mapping[str, str]) -> tables.Panel:
    """Shows each of a column's values as the words for it."""
    texts = {value: {"text": text} for value, text in words.items()}
    return panel.override_by_name(
        column, [setting("mappings", [{"type": "value", "options": texts}])]
    )


def matrix(title: str, description: str, expression: str) -> tables.Panel:
    """Bytes, with a row for each `owner` and a column for each peer."""
    peer = "hpc_peer_rank"
    as_number = [{"targetField": peer, "destinationType": "number"}]
    grid = transformation(
        "groupingToMatrix",
        rowField="owner",
        columnField=peer,
        valueField="Value",
        emptyValue="null",
    )
    shaded = [setting("custom.cellOptions", {"type": "color-background"}), setting("unit", "bytes")]
    return (
        titled(tables.Panel(), title, description)
        .with_target(rows(expression))
        .with_transformation(transformation("convertFieldType", conversions=as_number))
        .with_transformation(transformation("sortBy", sort=[{"field": peer}]))
        .with_transformation(grid)
        .with_transformation(transformation("sortBy", sort=[{"field": f"owner\\{peer}"}]))
        .with_transformation(
            transformation("organize", renameByName={f"owner\\{peer}": "rank or node"})
        )
        .override_by_field_type("number", shaded)
        .color_scheme(colours(model.FieldColorModeId.CONTINUOUS_BLUES))
        .min_width(70)
        .span(24)
        .height(11)
    )
