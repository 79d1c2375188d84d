//! Reports and tables as lines for a terminal.

use crate::model::printable;
use crate::report::tables::{self, Cell, Table};
use crate::report::{Finding, Report, Scaling, Topic, words};

/// Rows of a table. The page and the JSON have all.
const MAX_ROWS: usize = 10;

pub fn of_report(report: &Report) -> Vec<String> {
    let mut lines = vec![report.headline()];
    if let Some(comparison) = &report.against {
        lines.extend([format!("against {}", comparison.headline), String::new(), "Changes".into()]);
        lines.extend(comparison.changes.iter().map(|change| format!("  * {change}")));
        lines.extend(comparison.tables().into_iter().flat_map(table));
        return lines;
    }
    if let Some(newest) = report.other_runs.first() {
        let others = words::counted(report.other_runs.len() as u64, "other");
        lines.push(format!(
            "This is run {}. --run chooses among {others}, such as {newest}, and --against {newest} compares the two.",
            report.run
        ));
    }
    lines.extend(report.coverage_sentences());
    lines.extend([String::new(), "Findings".into()]);
    lines.extend(report.verdict().map(|verdict| format!("  {verdict}")));
    let of_finding = |finding: &Finding| {
        let details = finding.evidence.iter().cloned().chain(finding.remedy(report.seconds));
        let first = format!("  * {} [{}]", finding.text, finding.basis.label());
        Vec::from_iter([first].into_iter().chain(details.map(|line| format!("      {line}"))))
    };
    lines.extend(report.findings_on(Topic::Job).flat_map(of_finding));
    if report.findings_on(Topic::Data).next().is_some() {
        lines.extend([String::new(), "Gaps in the data".into()]);
        lines.extend(report.findings_on(Topic::Data).flat_map(of_finding));
    }
    lines.extend(tables::all(report).into_iter().flat_map(table));
    lines
}

pub fn of_scaling(scaling: &Scaling) -> Vec<String> {
    let mut lines = vec![scaling.headline.clone(), String::new()];
    lines.extend(scaling.sentences().iter().map(|sentence| format!("  * {sentence}")));
    lines.extend(scaling.tables().into_iter().flat_map(table));
    lines
}

pub fn join(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn table(table: Table) -> Vec<String> {
    let Table { title, basis, columns, rows, left_out } = table.cut_to(MAX_ROWS);
    let mut lines = vec![String::new(), format!("{title} [{basis}]")];
    lines.extend(aligned(&columns, &rows).iter().map(|row| format!("  {row}")));
    if left_out > 0 {
        lines.push(format!("  and {}", words::counted(left_out as u64, "more row")));
    }
    lines
}

/// Numbers are set to the right, and text to the left.
pub fn aligned(columns: &[&str], rows: &[Vec<Cell>]) -> Vec<String> {
    let mut grid = vec![Vec::from_iter(columns.iter().map(ToString::to_string))];
    grid.extend(rows.iter().map(|row| row.iter().map(|Cell(text, _)| printable(text)).collect()));
    for column in 0..columns.len() {
        let width = grid.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let is_numeric = rows.iter().any(|row| row[column].1.is_some());
        for cell in grid.iter_mut().map(|row| &mut row[column]) {
            let padding = " ".repeat(width - cell.chars().count());
            cell.insert_str(if is_numeric { 0 } else { cell.len() }, &padding);
        }
    }
    grid.iter().map(|row| row.join("  ").trim_end().into()).collect()
}
