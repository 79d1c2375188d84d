//! A report's figures as tables, which the terminal and the page both show.

use super::Report;
use super::basis::Basis;
use super::steps::WaitKind;
use super::words;
use crate::model::Category;
use serde::Serialize;

#[derive(Serialize)]
pub struct Table {
    pub title: &'static str,
    pub basis: &'static str,
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<Cell>>,
    /// How many rows have been cut from the table's end.
    pub left_out: usize,
}

/// What is shown, and the number that it is sorted by, unless it is text.
#[derive(Serialize)]
pub struct Cell(pub String, pub Option<f64>);

impl Table {
    pub(super) fn new<T, const N: usize>(
        (title, basis): (&'static str, Basis),
        columns: [&'static str; N],
        items: impl IntoIterator<Item = T>,
        row: impl Fn(T) -> [Cell; N],
    ) -> Self {
        let mut table = Self {
            title,
            basis: basis.label(),
            columns: columns.into(),
            rows: items.into_iter().map(|item| row(item).into()).collect(),
            left_out: 0,
        };
        for column in (0..N).rev() {
            if table.rows.iter().all(|row| row[column].0.is_empty()) {
                table.columns.remove(column);
                table.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        table
    }

    pub fn cut_to(mut self, rows: usize) -> Self {
        self.left_out += self.rows.len().saturating_sub(rows);
        self.rows.truncate(rows);
        self
    }
}

pub(super) fn text(text: impl ToString) -> Cell {
    Cell(text.to_string(), None)
}

pub(super) fn seconds(seconds: f64) -> Cell {
    Cell(words::seconds(seconds), Some(seconds))
}

pub(super) fn percent(share: f64) -> Cell {
    Cell(format!("{:.1}%", 100.0 * share), Some(share))
}

pub(super) fn count(count: u64) -> Cell {
    Cell(indicatif::HumanCount(count).to_string(), Some(count as f64))
}

fn number(number: impl Into<u64>) -> Cell {
    let number = number.into();
    Cell(number.to_string(), Some(number as f64))
}

fn bytes(bytes: u64) -> Cell {
    Cell(if bytes == 0 { String::new() } else { words::bytes(bytes) }, Some(bytes as f64))
}

fn if_known<T>(value: Option<T>, cell: impl FnOnce(T) -> Cell) -> Cell {
    value.map_or(Cell(String::new(), None), cell)
}

/// The report's tables that have rows.
pub fn all(report: &Report) -> Vec<Table> {
    let mut tables = Vec::from_iter(from_metrics(report).into_iter().chain(sampled(report)));
    tables.insert(2, functions(report));
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn functions(report: &Report) -> Table {
    Table::new(
        ("Functions outside the runtime", Basis::Stacks),
        [
            "function",
            "place",
            "own time",
            "share",
            "with callees",
            "least on a rank",
            "most",
            "on rank",
        ],
        report.functions.iter().filter(|row| row.is_outside_runtime()),
        |row| {
            let most_rank = row.most_rank.filter(|_| report.ranks > 1);
            [
                text(&row.function),
                if_known(row.place(), text),
                seconds(row.self_seconds),
                percent(row.share),
                seconds(row.total_seconds),
                if_known(most_rank, |_| seconds(row.least_seconds)),
                if_known(most_rank, |_| seconds(row.most_seconds)),
                if_known(most_rank, number),
            ]
        },
    )
}

fn from_metrics(Report { profile, basis, programs, .. }: &Report) -> [Table; 8] {
    let titled = |title| (title, *basis);
    let efficiencies = profile.efficiency.into_iter().flat_map(|of| {
        let cores = of
            .core_use
            .map(|value| ("core use", value, "the share of the job's cores that computed"));
        cores.into_iter().chain([
            ("parallel", of.parallel, "the share of the ranks' time that is computing"),
            (
                "load balance",
                of.load_balance,
                "the average rank's compute time, as a share of the busiest rank's",
            ),
            (
                "communication",
                of.communication,
                "the share of the time in which the busiest rank computes",
            ),
        ])
    });
    [
        Table::new(titled("Efficiency"), ["efficiency", "value", "meaning"], efficiencies, |row| {
            [text(row.0), percent(row.1), text(row.2)]
        }),
        Table::new(
            titled("The ranks' time"),
            ["time", "share", "spent"],
            &profile.time_classes,
            |row| [seconds(row.seconds), percent(row.share), text(row.meaning)],
        ),
        Table::new(
            titled("Time by category"),
            ["category", "time", "share"],
            &profile.categories,
            |row| [text(row.category), seconds(row.seconds), percent(row.share)],
        ),
        Table::new(
            titled("Operations"),
            [
                "operation",
                "category",
                "calls",
                "time",
                "share",
                "sent",
                "received",
                "written",
                "read",
            ],
            &profile.operations,
            |row| {
                let is_file = row.category == Category::Io.name();
                let [of_files, of_messages] = [is_file, !is_file]
                    .map(|counts| move |amount| bytes(if counts { amount } else { 0 }));
                let timed = (row.seconds > 0.0).then_some(row);
                [
                    text(&row.operation),
                    text(row.category),
                    count(row.calls),
                    if_known(timed, |row| seconds(row.seconds)),
                    if_known(timed, |row| percent(row.share)),
                    of_messages(row.sent_bytes),
                    of_messages(row.received_bytes),
                    of_files(row.sent_bytes),
                    of_files(row.received_bytes),
                ]
            },
        ),
        Table::new(
            ("Call sites", if profile.call_sites_by_stacks { Basis::Stacks } else { *basis }),
            ["time", "share", "operation", "place"],
            &profile.call_sites,
            |row| {
                let (name, place) =
                    (text(&row.site.operation.name), if_known(row.site.place(), text));
                [seconds(row.seconds), percent(row.share), name, place]
            },
        ),
        Table::new(
            titled("Ranks"),
            [
                "rank",
                "node",
                "program",
                "computing",
                "in the runtime",
                "on a core",
                "forced switches",
                "cores",
            ],
            &profile.rank_times,
            |row| {
                [
                    number(row.rank),
                    if_known(row.host.as_ref(), text),
                    if_known(row.program.as_ref().filter(|_| programs.len() > 1), text),
                    seconds(row.compute_seconds),
                    seconds(row.runtime_seconds),
                    if_known(row.cpu_seconds, seconds),
                    if_known(row.forced_switches, count),
                    if_known(row.cores.as_ref(), text),
                ]
            },
        ),
        Table::new(
            titled("Resources"),
            ["rank", "waiting for a core", "blocked", "threads", "peak memory", "read", "written"],
            profile.rank_times.iter().filter(|row| row.threads.is_some()),
            |row| {
                [
                    number(row.rank),
                    if_known(row.cpu_wait_seconds, seconds),
                    if_known(row.blocked_seconds, seconds),
                    if_known(row.threads, count),
                    if_known(row.peak_memory_bytes, bytes),
                    if_known(row.read_bytes, bytes),
                    if_known(row.written_bytes, bytes),
                ]
            },
        ),
        Table::new(titled("Who sends to whom"), ["from", "to", "bytes"], &profile.traffic, |row| {
            [number(row.from), number(row.to), bytes(row.bytes)]
        }),
    ]
}

fn sampled(report: &Report) -> [Table; 3] {
    let titled = |title| (title, Basis::Sampled);
    [
        Table::new(
            titled("Waiting"),
            ["share", "waits in", "mostly for rank", "to call"],
            report.waits.iter().filter(|row| row.share >= 0.001),
            |row| {
                let cause = match row.kind {
                    WaitKind::Collective if row.cause == row.site => text("the same"),
                    _ => text(&row.cause),
                };
                [percent(row.share), text(&row.site), number(row.rank), cause]
            },
        ),
        Table::new(
            titled("Slowest steps"),
            ["step", "time", "usual", "difference"],
            &report.slowest_steps,
            |row| {
                let difference = if_known(row.difference.as_ref(), text);
                [
                    if_known(row.number, number),
                    seconds(row.seconds),
                    seconds(row.usual_seconds),
                    difference,
                ]
            },
        ),
        Table::new(
            titled("Clocks"),
            ["node", "ahead by", "spread", "collectives"],
            super::numbers::largest_first(&report.clock_offsets, |row| {
                row.seconds.map_or(f64::MAX, f64::abs)
            }),
            |row| {
                let offset = row.seconds.map_or(text("unknown"), seconds);
                let collectives = if_known(row.spread_seconds, |_| count(row.collectives));
                [text(&row.host), offset, if_known(row.spread_seconds, seconds), collectives]
            },
        ),
    ]
}
