//! The tables of pprof and of OTLP's profiles, which hold each value once and refer to it by number.

use rustc_hash::FxHashMap;
use std::hash::Hash;

pub struct Numbered<T>(FxHashMap<T, usize>);

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Default + Eq + Hash> Numbered<T> {
    /// The empty value has the number 0, and is not in the table.
    pub fn number(&mut self, value: T) -> usize {
        let next = self.0.len() + 1;
        if value == T::default() { 0 } else { *self.0.entry(value).or_insert(next) }
    }
}

impl<T> Numbered<T> {
    /// By their numbers, from 1 on.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        let mut all = Vec::from_iter(self.0);
        all.sort_unstable_by_key(|(_, number)| *number);
        all.into_iter().map(|(value, _)| value)
    }
}
