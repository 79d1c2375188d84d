//! A cache of the source file names in recent lines, so that each name is allocated only once.

use crate::model::hash;
use std::sync::Arc;

const CACHE_SLOTS: usize = 32;

/// A direct-mapped table of names with their hashes.
#[derive(Default)]
pub struct FileNameCache([(u64, Arc<str>); CACHE_SLOTS]);

impl FileNameCache {
    #[inline(always)]
    pub fn name(&mut self, bytes: &[u8]) -> &Arc<str> {
        let key = hash::bytes(bytes);
        let known = &mut self.0[key as usize % CACHE_SLOTS];
        if known.0 != key {
            *known = (key, String::from_utf8_lossy(bytes).into());
        }
        &known.1
    }
}
