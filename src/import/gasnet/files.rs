//! The source files that recent lines have named, so that each name is made into text only once.

use crate::model::hash;
use std::sync::Arc;

const PLACES: usize = 32;

/// Each name with its hash, in the place that this gives.
#[derive(Default)]
pub struct Files([(u64, Arc<str>); PLACES]);

impl Files {
    #[inline(always)]
    pub fn name(&mut self, bytes: &[u8]) -> &Arc<str> {
        let key = hash::bytes(bytes);
        let known = &mut self.0[key as usize % PLACES];
        if known.0 != key {
            *known = (key, String::from_utf8_lossy(bytes).into());
        }
        &known.1
    }
}
