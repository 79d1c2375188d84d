//! Sorts more than fits in memory: a merge sort whose runs wait in temporary files.

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

/// About 40 MiB of spans. A run with fewer never touches the disk.
const IN_MEMORY: usize = 200_000;

pub struct Sorter<T> {
    limit: usize,
    items: Vec<T>,
    runs: Vec<File>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self { limit: IN_MEMORY, items: Vec::new(), runs: Vec::new() }
    }
}

fn advice() -> String {
    let folder = std::env::temp_dir();
    format!("cannot sort the spans in {}; set TMPDIR to a folder with room", folder.display())
}

impl<T: Ord + Clone + Serialize + DeserializeOwned> Sorter<T> {
    pub fn push(&mut self, item: T) -> Result<()> {
        self.items.push(item);
        if self.items.len() >= self.limit { self.spill().with_context(advice) } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        self.items.sort_unstable();
        let mut run = BufWriter::new(tempfile::tempfile()?);
        for item in self.items.drain(..) {
            serde_json::to_writer(&mut run, &item)?;
            run.write_all(b"\n")?;
        }
        self.runs.push(run.into_inner()?);
        Ok(())
    }

    /// Visits the items in order, and equal items once. It may be called repeatedly.
    pub fn for_each(&mut self, mut visit: impl FnMut(T) -> Result<()>) -> Result<()> {
        self.items.sort_unstable();
        let mut sources: Vec<Box<dyn Iterator<Item = Result<T>>>> =
            vec![Box::new(self.items.iter().cloned().map(Ok))];
        for mut run in &self.runs {
            run.rewind().with_context(advice)?;
            let lines = BufReader::new(run).lines();
            sources.push(Box::new(lines.map(|line| Ok(serde_json::from_str(&line?)?))));
        }
        let (mut heads, count) = (BinaryHeap::new(), sources.len());
        let mut advance = |source: usize, heads: &mut BinaryHeap<_>| -> Result<()> {
            let next = sources[source].next().transpose().with_context(advice)?;
            heads.extend(next.map(|item| Reverse((item, source))));
            Ok(())
        };
        (0..count).try_for_each(|source| advance(source, &mut heads))?;
        while let Some(Reverse((item, source))) = heads.pop() {
            advance(source, &mut heads)?;
            if heads.peek().is_none_or(|Reverse((next, _))| *next != item) {
                visit(item)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn more_than_fits_in_memory_comes_back_in_order_once_each_and_again() {
        let mut random = fastrand::Rng::with_seed(3);
        let numbers = Vec::from_iter((0..1_050).map(|_| random.u32(0..900)));
        let mut sorter = Sorter { limit: 100, ..Sorter::default() };
        numbers.iter().for_each(|number| sorter.push(*number).unwrap());
        assert_eq!((sorter.runs.len(), sorter.items.len()), (10, 50));
        for _ in 0..2 {
            let mut sorted = Vec::new();
            let keep = |number| {
                sorted.push(number);
                Ok(())
            };
            sorter.for_each(keep).unwrap();
            assert_eq!(sorted, Vec::from_iter(BTreeSet::from_iter(numbers.clone())));
        }
    }
}
