//! Finds a call site's entry by its key, and adds sites, operations and names on first use.
//!
//! Keys are 64-bit hashes and are trusted: with a few thousand entries, the chance that two collide
//! is about one in a million million.

use super::capacity::TableLimits;
use super::layout::{self, MAX_NAME_BYTES, OperationEntry, SiteEntry, Tables, Word, site_flags};
use super::{SiteDescription, selection, thread_state};
use crate::model::{Category, Direction, Level, Operation, Place, Runtime};
use crate::model::{hash, table};

/// The name under which operations are counted once the table is full.
const FURTHER_OPERATIONS: &str = "(other)";

/// A call site of one buffer.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub id: u16,
    pub(super) flags: u32,
    pub(super) entry: &'a SiteEntry,
    pub(super) operation: &'a OperationEntry,
}

impl<'a> Site<'a> {
    #[inline(always)]
    pub fn numbered(tables: &'a Tables, id: u16) -> Self {
        let entry = &tables.sites[usize::from(id) % layout::SITES];
        let description = entry.description.get();
        let operation = &tables.operations[description as u16 as usize % layout::OPERATIONS];
        Self { id, flags: (description >> 32) as u32, entry, operation }
    }

    /// The same site under the masks in force now, for whoever keeps one between calls.
    #[allow(dead_code, reason = "only the probe keeps sites")]
    #[inline(always)]
    pub fn refreshed(self) -> Self {
        Self { flags: (self.entry.description.get() >> 32) as u32, ..self }
    }

    /// Whether the site's calls go into the ring.
    #[inline(always)]
    pub fn is_traced(self) -> bool {
        self.flags & site_flags::TRACED != 0
    }

    #[inline(always)]
    pub fn is_counted(self) -> bool {
        self.flags & site_flags::COUNTED != 0
    }

    /// Whether the site is counted, or is traced while the rank has not paused.
    #[allow(dead_code, reason = "only the probe passes over sites")]
    #[inline(always)]
    pub fn is_wanted(self) -> bool {
        self.flags & (site_flags::ADMITTED | site_flags::COUNTED) != 0
    }

    #[inline(always)]
    pub fn is_poll(self) -> bool {
        self.flags & site_flags::POLL != 0
    }

    #[inline(always)]
    pub fn is_runtime(self) -> bool {
        self.flags & site_flags::RUNTIME != 0
    }

    /// Which way the site's payload moves, according to the table of categories.
    #[inline]
    pub fn direction(self) -> Option<Direction> {
        match self.flags {
            flags if flags & site_flags::TRANSMITS != 0 => Some(Direction::Transmit),
            flags if flags & site_flags::RECEIVES != 0 => Some(Direction::Receive),
            _ => None,
        }
    }
}

/// The entry that has `key`, or else the free position for it. An index is never more than 2/3 full,
/// but a stray pointer may fill one, so the search is bounded.
#[inline(always)]
fn search<const WORDS: usize>(
    index: &[Word; WORDS],
    key: u64,
    key_of: impl Fn(usize) -> u64,
) -> Result<u16, usize> {
    let mut place = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % (WORDS * 4);
    for _ in 0..WORDS {
        let Some(entry) = ((index[place / 4].get() >> (place % 4 * 16)) as u16).checked_sub(1)
        else {
            break;
        };
        if key_of(entry.into()) == key {
            return Ok(entry);
        }
        place = (place + 1) % (WORDS * 4);
    }
    Err(place)
}

fn enter(index: &[Word], place: usize, entry: u64) {
    index[place / 4].add((entry + 1) << (place % 4 * 16));
}

#[inline(always)]
fn search_sites(tables: &Tables, key: u64) -> Result<u16, usize> {
    search(&tables.site_index, key, |id| tables.sites[id % layout::SITES].key.get())
}

#[inline(always)]
pub(super) fn find_site(tables: &Tables, key: u64) -> Option<u16> {
    search_sites(tables, key).ok()
}

#[cold]
#[inline(never)]
pub(super) fn add_site(
    tables: &Tables,
    key: u64,
    describe: impl FnOnce() -> SiteDescription,
) -> u16 {
    thread_state::preserve(|| add_described(tables, key, &describe()))
}

fn add_described(tables: &Tables, key: u64, site: &SiteDescription) -> u16 {
    let operation = operation_id(tables, &site.operation);
    let (count, limits) = (tables.activity.sites.get(), TableLimits::of(tables));
    // Entries are reserved so that every operation can have a site without a location, at each level
    // and for totals.
    let (key, place) = if count < (limits.sites() - 4 * limits.operations()) as u64 {
        (key, &site.place)
    } else {
        let kind = if site.totals { Level::ALL.len() as u64 } else { site.level as u64 };
        (hash::words(&[operation.into(), kind, site.counted.into()]), &Place::Unknown)
    };
    let free = match search_sites(tables, key) {
        Ok(id) => return id,
        Err(free) => free,
    };
    let Some(entry) = tables.sites[..limits.sites()].get(count as usize) else { return 0 };
    // Paths may not use up the room that operations' names need.
    let has_room = tables.activity.name_words.get() < limits.name_words() as u64 * 3 / 4;
    let path_id = |path: &[u8]| if has_room { name_id(tables, path) } else { 0 };
    let (name, position, place_flags) = match place {
        Place::Unknown => (0, 0, 0),
        Place::Source { file, line } => {
            (path_id(file.as_bytes()), line.map_or(0, |line| u64::from(line) + 1), 0)
        }
        Place::Code { module, address } => {
            (path_id(&module.to_bytes()), *address, site_flags::CODE)
        }
    };
    let flags = fixed_flags(site) | place_flags;
    entry.key.set(key);
    entry.description.set(u64::from(operation) | u64::from(name) << 16 | u64::from(flags) << 32);
    entry.position.set(position);
    enter(&tables.site_index, free, count);
    tables.activity.sites.publish(count + 1);
    selection::set_flags_of_new_site(tables, entry, site);
    count as u16
}

/// The flags that no setting changes.
fn fixed_flags(site: &SiteDescription) -> u32 {
    let operation = &site.operation;
    let direction = table::direction(operation);
    let flags = [
        (table::is_poll(operation), site_flags::POLL),
        (operation.is_runtime(), site_flags::RUNTIME),
        (direction == Some(Direction::Transmit), site_flags::TRANSMITS),
        (direction == Some(Direction::Receive), site_flags::RECEIVES),
        (site.totals, site_flags::TOTALS),
        (!site.counted, site_flags::NOTE),
        (true, (site.level as u32) << site_flags::LEVEL_SHIFT),
    ];
    flags.iter().filter(|(applies, _)| *applies).map(|(_, flag)| flag).sum()
}

fn operation_id(tables: &Tables, operation: &Operation) -> u16 {
    let Operation { name, runtime, category, class } = operation;
    let kind = u64::from(*runtime as u8) | u64::from(*category as u8) << 8;
    let key = hash::words(&[hash::text(name), class.as_deref().map_or(0, hash::text), kind]);
    let key_of = |id: usize| tables.operations[id % layout::OPERATIONS].key.get();
    let free = match search(&tables.operation_index, key, key_of) {
        Ok(id) => return id,
        Err(free) => free,
    };
    let (count, limit) = (tables.activity.operations.get(), TableLimits::of(tables).operations());
    let is_further = name == FURTHER_OPERATIONS && class.is_none();
    let further = name_id(tables, FURTHER_OPERATIONS.as_bytes());
    // Entries are reserved for `(other)` under every runtime and category, or in a small table under
    // many.
    let kept = (Runtime::ALL.len() * Category::ALL.len()).min(limit / 3);
    let name = if count < (limit - kept) as u64 { name_id(tables, name.as_bytes()) } else { 0 };
    let instead = |runtime, category| {
        let name = FURTHER_OPERATIONS.into();
        operation_id(tables, &Operation { name, runtime, category, class: None })
    };
    if name == 0 && !is_further {
        return instead(*runtime, *category);
    }
    if count >= limit as u64 - 1 && (*runtime, *category) != (Runtime::App, Category::User) {
        return instead(Runtime::App, Category::User);
    }
    let Some(entry) = tables.operations[..limit].get(count as usize) else { return 0 };
    let class = class.as_deref().map_or(0, |class| name_id(tables, class.as_bytes()));
    let name = if name == 0 { further } else { name };
    entry.key.set(key);
    entry.seconds_per_tick.set(tables.header.seconds_per_tick.get());
    entry.description.set(u64::from(name) | u64::from(class) << 16 | kind << 32);
    enter(&tables.operation_index, free, count);
    tables.activity.operations.publish(count + 1);
    count as u16
}

/// Interns a name. Gives zero when there is no room left.
pub(super) fn name_id(tables: &Tables, name: &[u8]) -> u16 {
    let name = &name[..name.len().min(MAX_NAME_BYTES)];
    let key = hash::bytes(name);
    let key_of = |id: usize| tables.names[id % layout::NAME_WORDS].get();
    let free = match search(&tables.name_index, key, key_of) {
        Ok(id) => return id,
        Err(free) => free,
    };
    let start = tables.activity.name_words.get().clamp(1, layout::NAME_WORDS as u64) as usize;
    let end = start + 2 + name.len().div_ceil(8);
    let names = &tables.names[..TableLimits::of(tables).name_words()];
    let Some([key_word, text @ ..]) = names.get(start..end) else { return 0 };
    key_word.set(key);
    layout::store_text(text, name);
    enter(&tables.name_index, free, start as u64);
    tables.activity.name_words.publish(end as u64);
    start as u16
}
