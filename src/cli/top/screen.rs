//! Draws `top`.

use super::rows::{self, Column, Row};
use crate::control::proto::{RankStatus, Status};
use crate::job::watch::JobStatus;
use crate::model::{printable, ranges::Ranges};
use crate::report::words::counted;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, Paragraph, Table, Wrap};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// The first finding may take this many lines.
const FINDING_LINES: usize = 3;

pub struct Screen {
    /// This node's, without its ranks.
    status: Status,
    /// The ranks of this node, and those of the others.
    rows: [Vec<Row>; 2],
    job_deadlock: Vec<u32>,
    finding: Option<String>,
    /// The rank that spends least time in the runtime is the one that the others wait for.
    is_late_first: bool,
    first_shown: usize,
    page: usize,
}

/// A rank whose status is the same as before keeps its rates.
fn update_rows(rows: &mut Vec<Row>, ranks: Vec<RankStatus>) {
    let mut earlier =
        FxHashMap::from_iter(rows.drain(..).map(|row| ((row.now.rank, row.now.pid), row)));
    rows.extend(ranks.into_iter().map(|now| {
        let before = earlier.remove(&(now.rank, now.pid));
        Row {
            before: before
                .map(|it| if it.now == now { it.before } else { it.now })
                .unwrap_or_default(),
            now,
        }
    }));
}

impl Screen {
    pub fn new(status: Status) -> Self {
        let mut screen = Self {
            status: Status::default(),
            rows: Default::default(),
            job_deadlock: Vec::new(),
            finding: None,
            is_late_first: false,
            first_shown: 0,
            page: 1,
        };
        screen.update(status);
        screen
    }

    pub fn update(&mut self, mut status: Status) {
        update_rows(&mut self.rows[0], std::mem::take(&mut status.ranks));
        self.status = status;
    }

    pub fn update_job(&mut self, JobStatus { ranks, deadlock, findings, is_current }: JobStatus) {
        update_rows(&mut self.rows[1], ranks);
        self.job_deadlock = deadlock;
        let first = findings.into_iter().next().map(|finding| printable(&finding.text));
        self.finding = first.or(self.finding.take().filter(|_| !is_current));
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().flatten()
    }

    fn deadlock(&self) -> Ranges {
        self.status.deadlock.iter().chain(&self.job_deadlock).copied().collect()
    }

    pub fn press(&mut self, key: KeyCode) {
        self.first_shown = match key {
            KeyCode::Down | KeyCode::Char('j') => self.first_shown + 1,
            KeyCode::Up | KeyCode::Char('k') => self.first_shown.saturating_sub(1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.first_shown + self.page,
            KeyCode::PageUp => self.first_shown.saturating_sub(self.page),
            KeyCode::Char('s') => {
                self.is_late_first ^= true;
                0
            }
            _ => self.first_shown,
        };
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let width = usize::from(frame.area().width).max(1);
        let lines =
            self.finding.as_ref().map_or(0, |text| (text.chars().count() * 9 / 8).div_ceil(width));
        let areas = [
            Constraint::Length(1),
            Constraint::Length(1),
            Constraint::Length(lines.min(FINDING_LINES) as u16),
            Constraint::Fill(1),
            Constraint::Length(1),
        ];
        let [title, state, finding, table, keys] = Layout::vertical(areas).areas(frame.area());
        frame.render_widget(self.title().bold(), title);
        frame.render_widget(self.state(), state);
        let text = Paragraph::new(self.finding.clone().unwrap_or_default());
        frame.render_widget(text.wrap(Wrap { trim: true }), finding);
        let order = if self.is_late_first { "by rank" } else { "late first" };
        frame.render_widget(Line::from(format!("q quit  s {order}  ↑↓ scroll")).dim(), keys);

        self.page = usize::from(table.height).saturating_sub(1).max(1);
        self.first_shown = self.first_shown.min(self.rows().count().saturating_sub(self.page));
        frame.render_widget(
            self.table(&rows::columns(table.width, !self.rows[1].is_empty())),
            table,
        );
    }

    fn title(&self) -> Line<'static> {
        let program = self.status.program.as_deref().unwrap_or("rankspan");
        let job = self.status.settings.as_ref().map_or("", |settings| &settings.job);
        let place = match BTreeSet::from_iter(self.rows().map(|row| &row.now.host)).len() {
            _ if self.rows[1].is_empty() => "here".into(),
            nodes => format!("on {}", counted(nodes as u64, "node")),
        };
        printable(&format!(
            "{program}: {} {place}, job {job}",
            counted(self.rows().count() as u64, "rank")
        ))
        .into()
    }

    fn state(&self) -> Line<'static> {
        let stuck =
            Ranges::from_iter(self.rows().filter(|row| row.now.is_stuck).map(|row| row.now.rank));
        let deadlock = self.deadlock();
        let setting =
            |key| Some(format!("{key}={}", self.status.settings.as_ref()?.values.get(key)?));
        match (deadlock.count(), stuck.count()) {
            (1.., _) => {
                Line::from(format!("deadlock: ranks {deadlock} wait for each other")).red().bold()
            }
            (_, 1..) => Line::from(format!("stuck ranks: {stuck}")).yellow().bold(),
            _ => printable(
                &Vec::from_iter(["sample", "mask", "level"].into_iter().filter_map(setting))
                    .join("  "),
            )
            .into(),
        }
    }

    fn table(&self, columns: &[&Column]) -> Table<'static> {
        let cells = |text: &dyn Fn(&Column) -> String| {
            widgets::Row::new(columns.iter().map(|column| match column.is_number {
                true => Line::from(text(column)).right_aligned(),
                false => Line::from(text(column)),
            }))
        };
        let (mut rows, deadlock) = (Vec::from_iter(self.rows()), self.deadlock());
        match self.is_late_first {
            true => rows.sort_by(|a, b| a.runtime_share().total_cmp(&b.runtime_share())),
            false => rows.sort_by_key(|row| row.now.rank),
        }
        let rows = rows.into_iter().skip(self.first_shown).take(self.page).map(|row| {
            cells(&|column| (column.text)(row)).style(match row.now.is_stuck {
                _ if deadlock.contains(row.now.rank) => Style::new().red(),
                true => Style::new().yellow(),
                false => Style::new(),
            })
        });
        // Names take what room is left.
        let width = |column: &&Column| match column.title {
            "CALL" | "AT" | "FUNCTION" => Constraint::Min(column.width),
            _ => Constraint::Length(column.width),
        };
        Table::new(rows, columns.iter().map(width))
            .header(cells(&|column| column.title.into()).reversed())
    }
}
