//! The sizes that a buffer comes in.

use super::layout::{self, OperationEntry, SiteEntry, Slot, Tables, Word};
use std::mem::offset_of;
use std::ops::Range;

/// The smallest ring of records that is worth having.
const MIN_RECORDS: usize = 1 << 10;
const MAX_TABLE_HALVINGS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    /// The sizes of the two rings in slots. Both are powers of two.
    pub marks: usize,
    pub records: usize,
    pub tables: TableLimits,
}

/// How much of the tables of sites, operations and names may be used. The rest has no memory behind it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TableLimits {
    pub(super) halvings: u32,
}

impl TableLimits {
    pub const WHOLE: Self = Self { halvings: 0 };

    pub(super) fn of(tables: &Tables) -> Self {
        let halvings = tables.activity.table_halvings.get().min(MAX_TABLE_HALVINGS.into());
        Self { halvings: halvings as u32 }
    }

    pub(super) fn sites(self) -> usize {
        layout::SITES >> self.halvings
    }

    pub(super) fn operations(self) -> usize {
        layout::OPERATIONS >> self.halvings
    }

    pub(super) fn name_words(self) -> usize {
        layout::NAME_WORDS >> self.halvings
    }
}

impl Capacity {
    /// For a process's first thread: 65,536 calls, even if each needs a second slot.
    pub const FIRST: Self = Self::with_rings(1 << 15, 1 << 17);
    /// For that thread under `--sample auto`, which keeps few calls of a step.
    pub const FIRST_UNDER_AUTO: Self = Self::with_rings(1 << 13, 1 << 16);
    pub const FURTHER: Self = Self::with_rings(1 << 12, 1 << 16);
    /// For a writer whose reader makes room on demand, or that has no reader.
    pub const SMALL: Self = Self::with_rings(1 << 6, 1 << 9);

    pub const fn with_rings(marks: usize, records: usize) -> Self {
        Self { marks, records, tables: TableLimits::WHOLE }
    }

    /// This capacity, and then ever smaller ones.
    pub fn and_smaller(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |larger| {
            (larger.records > MIN_RECORDS).then(|| Self {
                marks: (larger.marks / 2).max(MIN_RECORDS / 4),
                records: larger.records / 2,
                tables: TableLimits {
                    halvings: (larger.tables.halvings + 1).min(MAX_TABLE_HALVINGS),
                },
            })
        })
    }

    /// The size of the buffer's file and of its mapping.
    pub fn bytes(self) -> usize {
        size_of::<Tables>() + (self.marks + self.records) * size_of::<Slot>()
    }

    /// The parts of the buffer that may be touched, and so need memory.
    pub(super) fn used_parts(self) -> [Range<usize>; 4] {
        let (operations, names) = (offset_of!(Tables, operations), offset_of!(Tables, names));
        [
            0..offset_of!(Tables, sites) + self.tables.sites() * size_of::<SiteEntry>(),
            operations..operations + self.tables.operations() * size_of::<OperationEntry>(),
            names..names + self.tables.name_words() * size_of::<Word>(),
            offset_of!(Tables, site_index)..self.bytes(),
        ]
    }

    pub fn used_bytes(self) -> u64 {
        self.used_parts().iter().map(|part| part.len() as u64).sum()
    }

    pub(super) fn is_valid(self) -> bool {
        [self.marks, self.records].iter().all(|n| n.is_power_of_two() && (8..=1 << 26).contains(n))
    }
}
