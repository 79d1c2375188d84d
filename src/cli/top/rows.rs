//! What `top` shows of each rank, and which columns give way on a narrow terminal.

use crate::control::proto::RankStatus;
use crate::model::{printable, ranges::Ranges};
use indicatif::BinaryBytes;

pub struct Row {
    pub now: RankStatus,
    /// The previous status, from which the rates are computed.
    pub before: RankStatus,
}

pub struct Column {
    pub title: &'static str,
    pub width: u16,
    pub is_number: bool,
    /// On a narrow terminal, the column with the highest number is left out first.
    pub drop_order: u8,
    pub text: fn(&Row) -> String,
}

const fn column(
    title: &'static str,
    width: u16,
    is_number: bool,
    drop_order: u8,
    text: fn(&Row) -> String,
) -> Column {
    Column { title, width, is_number, drop_order, text }
}

const COLUMNS: [Column; 14] = [
    column("RANK", 5, true, 0, |row| row.now.rank.to_string()),
    column("HOST", 10, false, 7, |row| printable(row.now.host.as_deref().unwrap_or_default())),
    column("PID", 8, true, 13, |row| row.now.pid.map(|pid| pid.to_string()).unwrap_or_default()),
    column("RUNTIME", 7, true, 2, |row| format!("{:.0}%", 100.0 * row.runtime_share())),
    column("", 10, false, 10, |row| "█".repeat((10.0 * row.runtime_share()).round() as usize)),
    column("STEPS/S", 7, true, 9, |row| count(row.rate(|rank| rank.steps))),
    column("CALLS/S", 7, true, 8, |row| count(row.rate(|rank| rank.operations))),
    column("SENT/S", 11, true, 11, |row| {
        BinaryBytes(row.rate(|rank| rank.sent_bytes) as u64).to_string()
    }),
    column("RECEIVED/S", 11, true, 12, |row| {
        BinaryBytes(row.rate(|rank| rank.received_bytes) as u64).to_string()
    }),
    column("CALL", 16, false, 1, Row::call),
    column("FOR", 7, true, 3, |row| {
        row.now.operation.as_ref().map(|_| age(row.now.seconds)).unwrap_or_default()
    }),
    column("WAITS FOR", 9, false, 4, Row::awaited),
    column("AT", 16, false, 6, |row| printable(row.now.place.as_deref().unwrap_or_default())),
    column("FUNCTION", 14, false, 5, |row| {
        printable(row.now.function.as_deref().unwrap_or_default())
    }),
];

/// The columns that fit into this width, in their order.
pub fn columns(width: u16, has_other_nodes: bool) -> Vec<&'static Column> {
    let mut columns =
        Vec::from_iter(COLUMNS.iter().filter(|it| has_other_nodes || it.title != "HOST"));
    for drop_order in (2..COLUMNS.len() as u8).rev() {
        if columns.iter().map(|column| column.width + 1).sum::<u16>() > width + 1 {
            columns.retain(|column| column.drop_order != drop_order);
        }
    }
    columns
}

impl Row {
    fn seconds(&self) -> f64 {
        (self.now.lifetime_seconds - self.before.lifetime_seconds).max(f64::MIN_POSITIVE)
    }

    pub fn runtime_share(&self) -> f64 {
        (1.0 - (self.now.compute_seconds - self.before.compute_seconds) / self.seconds())
            .clamp(0.0, 1.0)
    }

    fn rate(&self, total: fn(&RankStatus) -> u64) -> f64 {
        total(&self.now).saturating_sub(total(&self.before)) as f64 / self.seconds()
    }

    fn call(&self) -> String {
        match &self.now.operation {
            Some(name) if self.now.is_polling => format!("{} loop", printable(name)),
            Some(name) => printable(name),
            None => "computing".into(),
        }
    }

    fn awaited(&self) -> String {
        let peer = self.now.peer.filter(|_| self.now.awaited.is_empty());
        Ranges::from_iter(self.now.awaited.iter().copied().chain(peer)).to_string()
    }
}

fn count(number: f64) -> String {
    match number {
        ..10.0 => format!("{number:.1}"),
        ..1e4 => format!("{number:.0}"),
        ..1e6 => format!("{:.0}k", number / 1e3),
        _ => format!("{:.1}M", number / 1e6),
    }
}

fn age(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.0} µs", seconds * 1e6),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..100.0 => format!("{seconds:.1} s"),
        ..6e3 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}
