//! Draws `top`.

use super::rows::{self, Column, Row};
use crate::control::proto::Status;
use crate::model::{printable, ranges::Ranges};
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, Table};

pub struct Screen {
    status: Status,
    rows: Vec<Row>,
    /// The rank that spends least time in the runtime is the one that the others wait for.
    is_late_first: bool,
    first_shown: usize,
    page: usize,
}

impl Screen {
    pub fn new(status: Status) -> Self {
        let mut screen = Self {
            status: Status::default(),
            rows: Vec::new(),
            is_late_first: false,
            first_shown: 0,
            page: 1,
        };
        screen.update(status);
        screen
    }

    pub fn update(&mut self, status: Status) {
        let earlier = std::mem::replace(&mut self.status, status).ranks;
        let rows = self.status.ranks.iter().map(|now| {
            let before =
                earlier.iter().find(|before| (before.rank, before.pid) == (now.rank, now.pid));
            Row { now: now.clone(), before: before.cloned().unwrap_or_default() }
        });
        self.rows = rows.collect();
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
        let areas = [
            Constraint::Length(1),
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(1),
        ];
        let [title, state, table, keys] = Layout::vertical(areas).areas(frame.area());
        frame.render_widget(self.title().bold(), title);
        frame.render_widget(self.state(), state);
        let order = if self.is_late_first { "by rank" } else { "late first" };
        frame.render_widget(Line::from(format!("q quit  s {order}  ↑↓ scroll")).dim(), keys);

        match self.is_late_first {
            true => self.rows.sort_by(|a, b| a.runtime_share().total_cmp(&b.runtime_share())),
            false => self.rows.sort_by_key(|row| row.now.rank),
        }
        self.page = usize::from(table.height).saturating_sub(1).max(1);
        self.first_shown = self.first_shown.min(self.rows.len().saturating_sub(self.page));
        frame.render_widget(self.table(&rows::columns(table.width)), table);
    }

    fn title(&self) -> Line<'static> {
        let (program, ranks) =
            (self.status.program.as_deref().unwrap_or("rankspan"), self.rows.len());
        let job = self.status.settings.as_ref().map_or("", |settings| &settings.job);
        printable(&format!(
            "{program}: {ranks} rank{} here, job {job}",
            if ranks == 1 { "" } else { "s" }
        ))
        .into()
    }

    fn state(&self) -> Line<'static> {
        let stuck = Ranges::from_iter(
            self.status.ranks.iter().filter(|rank| rank.is_stuck).map(|rank| rank.rank),
        );
        let deadlock = Ranges::from_iter(self.status.deadlock.iter().copied());
        let setting =
            |key| Some(format!("{key}={}", self.status.settings.as_ref()?.values.get(key)?));
        match (deadlock.count(), stuck.count()) {
            (1.., _) => {
                Line::from(format!("deadlock: ranks {deadlock} wait for each other")).red().bold()
            }
            (_, 1..) => Line::from(format!("stuck: {stuck}")).yellow().bold(),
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
        let rows = self.rows.iter().skip(self.first_shown).take(self.page).map(|row| {
            cells(&|column| (column.text)(row)).style(match row.now.is_stuck {
                _ if self.status.deadlock.contains(&row.now.rank) => Style::new().red(),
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
