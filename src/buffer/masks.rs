//! Reads and changes the masks of this process while it runs.

use super::{lending, local, reader};
use crate::model::{mask::Mask, settings::Settings};
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Which {
    Spans,
    Statistics,
}

/// This copy's own count. Only the probe's is used where there is one.
pub static EDITION: AtomicU64 = AtomicU64::new(1);

/// A number that grows whenever a mask changes, and is never zero. A call site that the masks exclude
/// remembers it, and needs only one comparison for as long as it stays the same.
pub fn edition() -> &'static AtomicU64 {
    lending::lender().map_or(&EDITION, |lender| lender.edition)
}

pub fn settings_in_force() -> Settings {
    let stored = local::writer().map(|writer| reader::settings_in_force(writer.buffer.tables));
    stored.unwrap_or_else(|| local::settings().clone())
}

pub fn get(which: Which) -> String {
    which.of(&mut settings_in_force()).to_string()
}

/// It applies to every thread, from its next call.
pub fn set(which: Which, text: &str) -> Result<(), String> {
    let mask = text.parse()?;
    if let Some(lender) = lending::lender() {
        // SAFETY: these are the start and the length of text that outlasts the call.
        unsafe { (lender.set_mask)(which, text.as_ptr(), text.len()) };
    } else {
        local::change_settings(|settings| *which.of(settings) = mask);
        // Whoever acquires the new edition sees the new flags.
        EDITION.fetch_add(1, Ordering::Release);
    }
    Ok(())
}

impl Which {
    fn of(self, settings: &mut Settings) -> &mut Mask {
        match self {
            Self::Spans => &mut settings.mask,
            Self::Statistics => &mut settings.stats_mask,
        }
    }
}
