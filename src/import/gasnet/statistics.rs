//! GASNet's own statistics blocks. They count what the trace mask hid, or a torn line lost.

use super::operations::{self, Form};
use crate::import::scan::Scan;
use std::collections::BTreeMap;

/// The most names to remember that are not in the table of operations. Conduits add a few dozen
/// counters of their own.
const MOST_UNLISTED: usize = 1024;

#[derive(Clone, Copy, Default)]
struct Entry {
    count: u64,
    bytes: u64,
    ns: u64,
}

impl Entry {
    fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.ns = self.ns.saturating_add(other.ns);
    }
}

/// One rank's blocks in one file. Each block repeats the earlier ones, until the program resets them.
#[derive(Default)]
struct Blocks {
    before_reset: BTreeMap<String, Entry>,
    latest: BTreeMap<String, Entry>,
}

#[derive(Default)]
pub struct Statistics {
    /// By rank, then by input.
    blocks: BTreeMap<(u32, usize), Blocks>,
    /// For each unlisted name, the only rank that has it, or `None` once a second rank has it too.
    unlisted: BTreeMap<String, Option<u32>>,
}

impl Statistics {
    /// Takes an entry such as ` PUT:  2  avg/min/max/total sz = 532.000/40/1024/1064`.
    pub fn take(&mut self, rank: u32, input: usize, mut text: Scan<'_>) -> Option<()> {
        text.literal(" ")?;
        let name =
            str::from_utf8(text.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
                .ok()?;
        (!name.is_empty() && (text.accept(":") || text.accept(" cnt:"))).then_some(())?;
        let mut entry = Entry { count: text.spaces().number()?, ..Entry::default() };
        if text.spaces().accept("avg/min/max/total ") {
            let label = text.past(" = ")?;
            (0..3).try_for_each(|_| text.past("/").map(drop))?;
            match label {
                b"sz" | b"bytes" => entry.bytes = text.number()?,
                _ if label.ends_with(b"(us)") => entry.ns = text.fixed::<3>()?,
                _ => drop(text.number::<u64>()?),
            }
        }
        text.end()?;
        if operations::named(base_name(name).as_bytes()).is_none() {
            (self.unlisted.len() < MOST_UNLISTED || self.unlisted.contains_key(name))
                .then_some(())?;
            self.unlisted.entry(name.into()).or_insert(Some(rank)).take_if(|first| *first != rank);
        }
        if entry.count > 0 {
            self.blocks.entry((rank, input)).or_default().latest.insert(name.into(), entry);
        }
        Some(())
    }

    pub fn has(&self, rank: u32) -> bool {
        self.blocks.range((rank, 0)..=(rank, usize::MAX)).next().is_some()
    }

    pub fn reset(&mut self, rank: u32, input: usize) {
        let blocks = self.blocks.entry((rank, input)).or_default();
        for (name, entry) in std::mem::take(&mut blocks.latest) {
            blocks.before_reset.entry(name).or_default().add(entry);
        }
    }

    /// Emits each file's totals for a rank. The layer keeps the largest, so a block that is in both
    /// the trace and the statistics file counts once. `is_shared` tells inputs with several ranks.
    pub fn emit(&self, rank: u32, is_shared: impl Fn(usize) -> bool) {
        for (&(_, input), blocks) in self.blocks.range((rank, 0)..=(rank, usize::MAX)) {
            let mut totals: BTreeMap<&str, Entry> = BTreeMap::new();
            for (name, entry) in blocks.before_reset.iter().chain(&blocks.latest) {
                // Where ranks share a pipe, a name that only one rank has may be two torn lines joined.
                if !is_shared(input) || !matches!(self.unlisted.get(name), Some(Some(_))) {
                    totals.entry(base_name(name)).or_default().add(*entry);
                }
            }
            totals.into_iter().for_each(|(name, entry)| emit_total(rank, name, entry));
        }
    }
}

/// Since 2025.8 an atomic is counted by the path that it took.
fn base_name(name: &str) -> &str {
    let path = ["_CPU", "_AM", "_NIC"].into_iter().find_map(|path| name.strip_suffix(path));
    path.filter(|_| name.starts_with("RATOMIC_")).unwrap_or(name)
}

fn emit_total(rank: u32, op: &str, entry: Entry) {
    let listed = operations::named(op.as_bytes());
    let is_duration =
        listed.is_some_and(|listed| matches!(listed.form, Form::Timed | Form::Barrier));
    tracing::info!(
        target: "gasnet",
        op,
        class = listed.map_or("C", |listed| listed.letter),
        category = (op.ends_with("ALLOC") || op.ends_with("_FREE")).then_some("memory"),
        rank,
        bytes = entry.bytes,
        rankspan.total = entry.count,
        rankspan.total_ns = is_duration.then_some(entry.ns),
    );
}
