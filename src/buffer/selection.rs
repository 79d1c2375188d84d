//! The settings that a buffer holds, and the flags that they give its sites.
//!
//! The masks are applied here, when they change and when a site is new, so that a call only tests a bit.

use super::SiteDescription;
use super::layout::{self, Buffer, SiteEntry, StoredDetail, Tables, Word, site_flags};
use crate::model::settings::{Detail, Settings};
use crate::model::{Level, Place, mask::Mask};
use std::sync::atomic::{Ordering, fence};

/// The flags that a selection decides.
const SELECTION_FLAGS: u32 = site_flags::TRACED | site_flags::COUNTED | site_flags::ADMITTED;

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub detail: Detail,
    /// What `detail` was before the agent changed it. Until the steps that were under way have ended,
    /// calls that either admits are recorded, and the agent gives each step those of one.
    pub previous: Detail,
    pub stats_mask: Mask,
    /// Whether `MPI_Pcontrol` has switched spans off.
    pub is_paused: bool,
}

impl Selection {
    pub fn of(settings: &Settings) -> Self {
        let (detail, stats_mask) = (settings.detail(), settings.stats_mask.clone());
        Self { previous: detail.clone(), detail, stats_mask, is_paused: false }
    }

    /// Whether a site's calls become spans or are counted.
    pub fn wants(&self, site: &SiteDescription) -> bool {
        self.flags(site) != 0
    }

    fn flags(&self, site: &SiteDescription) -> u32 {
        let admits = |detail: &Detail| !site.totals && detail.admits(&site.operation, site.level);
        let admitted = admits(&self.detail) || admits(&self.previous);
        let flags = [
            (admitted, site_flags::ADMITTED),
            (admitted && !self.is_paused, site_flags::TRACED),
            (site.counted && self.stats_mask.admits(&site.operation), site_flags::COUNTED),
        ];
        flags.iter().filter(|(applies, _)| *applies).map(|(_, flag)| flag).sum()
    }

    fn load(tables: &Tables) -> Self {
        let mask =
            |words: &[Word]| layout::load_text(words).parse().unwrap_or_else(|_| Mask::all());
        let detail = |stored: &StoredDetail| Detail {
            is_on: stored.is_off.get() == 0,
            level: Level::numbered(stored.level.get() as u8).unwrap_or(Level::Typical),
            mask: mask(&stored.mask),
        };
        let stored = &tables.settings;
        Self {
            detail: detail(&stored.detail),
            previous: detail(&stored.previous),
            stats_mask: mask(&stored.stats_mask),
            is_paused: stored.is_paused.get() != 0,
        }
    }

    /// Writes only what differs from `old`, so as not to undo what the other side has just changed.
    fn store(&self, old: &Self, tables: &Tables) {
        let stored = &tables.settings;
        let store_mask = |words: &[Word], old: &Mask, new: &Mask| {
            if old != new {
                layout::store_text(words, new.to_string().as_bytes());
            }
        };
        // `previous` is stored first, so that no call that either filter admits is ever missed.
        for (stored, old, new) in [
            (&stored.previous, &old.previous, &self.previous),
            (&stored.detail, &old.detail, &self.detail),
        ] {
            if old.is_on != new.is_on {
                stored.is_off.set((!new.is_on).into());
            }
            if old.level != new.level {
                stored.level.set(new.level as u64);
            }
            store_mask(&stored.mask, &old.mask, &new.mask);
        }
        store_mask(&stored.stats_mask, &old.stats_mask, &self.stats_mask);
        if old.is_paused != self.is_paused {
            stored.is_paused.set(self.is_paused.into());
        }
    }
}

/// Any thread of the process may call these, and the agent too.
impl Buffer<'_> {
    pub fn selection(&self) -> Selection {
        Selection::load(self.tables)
    }

    pub fn change_selection(&self, change: impl FnOnce(&mut Selection)) {
        let old = self.selection();
        let mut new = old.clone();
        change(&mut new);
        new.store(&old, self.tables);
        // Pairs with the fence in `set_flags_of_new_site`: either this sees that site, or that sees these masks.
        fence(Ordering::SeqCst);
        let selection = self.selection();
        for entry in self.sites() {
            if let Some(site) = self.describe(entry) {
                update_flags(entry, |_| selection.flags(&site));
            }
        }
        // Whoever acquires the new generation sees the new flags.
        self.tables.process.generation.0.fetch_add(1, Ordering::Release);
    }

    /// Gives a new thread's buffer the selection of its process's first buffer.
    ///
    /// The thread has copied the selection itself, but perhaps just before the agent changed it. The
    /// program may change both buffers meanwhile, so this repeats until they agree.
    pub fn follow_selection(&self, first: Buffer<'_>) {
        for _ in 0..8 {
            let selection = first.selection();
            if self.selection() == selection {
                break;
            }
            self.change_selection(|own| *own = selection);
        }
    }

    /// The same as [`Buffer::change_selection`] for `is_paused` alone, and quick enough to be called in every step.
    #[allow(dead_code, reason = "only the probe knows of MPI")]
    pub fn pause(&self, is_paused: bool) {
        if self.tables.settings.is_paused.0.swap(is_paused.into(), Ordering::SeqCst)
            != u64::from(is_paused)
        {
            let flags = |old: u32| match old & site_flags::ADMITTED != 0 && !is_paused {
                true => old | site_flags::TRACED,
                false => old & !site_flags::TRACED,
            };
            self.sites().iter().for_each(|entry| update_flags(entry, flags));
        }
    }

    fn sites(&self) -> &[SiteEntry] {
        &self.tables.sites[..self.site_count().into()]
    }

    fn describe(&self, entry: &SiteEntry) -> Option<SiteDescription> {
        let description = entry.description.get();
        let flags = (description >> 32) as u32;
        let (operation, level) = (self.operation(description as u16)?, site_flags::level(flags));
        Some(SiteDescription {
            totals: flags & site_flags::TOTALS != 0,
            counted: flags & site_flags::NOTE == 0,
            ..SiteDescription::new(operation, Place::Unknown, level)
        })
    }
}

/// Gives its flags to a site that has just been published.
pub(super) fn set_flags_of_new_site(tables: &Tables, entry: &SiteEntry, site: &SiteDescription) {
    let mut applied = None;
    loop {
        fence(Ordering::SeqCst);
        let selection = Selection::load(tables);
        if applied.as_ref() == Some(&selection) {
            return;
        }
        update_flags(entry, |_| selection.flags(site));
        applied = Some(selection);
    }
}

fn update_flags(entry: &SiteEntry, flags: impl Fn(u32) -> u32) {
    let _ = entry.description.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |old| {
        Some(
            old & !(u64::from(SELECTION_FLAGS) << 32)
                | u64::from(flags((old >> 32) as u32) & SELECTION_FLAGS) << 32,
        )
    });
}
