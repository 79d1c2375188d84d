//! Reads and changes the masks of this process while it runs.

pub use super::shared_writer::Which;

use super::selection::Selection;
use super::{local, shared_writer};
use crate::model::mask::Mask;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// The generation until the process has a buffer. No buffer's generation ever has this value.
pub static EARLY_GENERATION: AtomicU64 = AtomicU64::new(1 << 63);
/// The generation in the process's first buffer, where the agent can raise it. A forked child keeps its
/// parent's.
static GENERATION: OnceLock<&'static AtomicU64> = OnceLock::new();

/// A number that grows whenever a mask changes, and is never zero. A call site that the masks exclude
/// remembers it, and needs only one comparison for as long as it stays the same.
pub fn generation() -> &'static AtomicU64 {
    let of_buffer = local::existing_writer().map(|writer| &writer.process.generation.0);
    of_buffer.map_or(&EARLY_GENERATION, |own| GENERATION.get_or_init(|| own))
}

pub fn selection() -> Selection {
    let stored = local::writer().map(|writer| writer.buffer.selection());
    stored.unwrap_or_else(|| Selection::of(local::settings()))
}

pub fn get(which: Which) -> String {
    match which {
        Which::Spans => selection().detail.mask.to_string(),
        Which::Statistics => selection().stats_mask.to_string(),
    }
}

/// Sets a mask for every thread, from that thread's next call on.
pub fn set(which: Which, text: &str) -> Result<(), String> {
    let mask: Mask = text.parse()?;
    if let Some(probe_api) = shared_writer::probe_api() {
        // SAFETY: these are the start and the length of text that outlasts the call.
        unsafe { (probe_api.set_mask)(which, text.as_ptr(), text.len()) };
    } else {
        local::change_selection(|selection| match which {
            Which::Spans => {
                selection.detail.mask = mask.clone();
                selection.previous.mask = mask.clone();
            }
            Which::Statistics => selection.stats_mask = mask.clone(),
        });
    }
    for generation in GENERATION.get().into_iter().chain([&&EARLY_GENERATION]) {
        // Whoever acquires the new generation sees the new flags.
        generation.fetch_add(1, Ordering::Release);
    }
    Ok(())
}
