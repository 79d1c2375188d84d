//! The share of its time that each rank computes, along the run.

use crate::report::basis::Basis;
use crate::report::figures::{Figures, Rank};
use crate::report::numbers::{share, to_seconds};
use crate::report::steps::{Clocks, RankStep};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ops::Range;

const COLUMNS: usize = 120;
/// With this many exports the metrics give a fine enough picture, and an exact one.
const ENOUGH_EXPORTS: usize = 20;

pub struct HeatMap {
    basis: Basis,
    period: Range<u64>,
    /// For each rank and column: the nanoseconds of computing, and those that anything is known of.
    rows: BTreeMap<u32, [(f32, f32); COLUMNS]>,
}

impl HeatMap {
    /// `sampled` is the time that the kept steps cover.
    pub fn new(figures: &Figures, sampled: Option<Range<u64>>) -> Self {
        let is_fine = |rank: &Rank| rank.history.intervals().count() >= ENOUGH_EXPORTS;
        let (basis, period) = match sampled {
            Some(period) if !figures.ranks.values().any(|rank| is_fine(rank)) => {
                (Basis::Sampled, period)
            }
            _ => (Basis::Exact, 0..0),
        };
        Self { basis, period, rows: BTreeMap::new() }
    }

    pub fn add_step(&mut self, lanes: &BTreeMap<u32, RankStep<'_>>) {
        for (rank, lane) in lanes {
            if let Some(seconds) = lane.compute_seconds.filter(|_| self.basis == Basis::Sampled) {
                self.add(*rank, &lane.time, seconds);
            }
        }
    }

    fn add(&mut self, rank: u32, time: &Range<u64>, compute_seconds: f64) {
        let computing = share(compute_seconds, to_seconds(time.end - time.start)).min(1.0);
        let width = (self.period.end - self.period.start) as f64 / COLUMNS as f64;
        let since_start = |ns: u64| ns.saturating_sub(self.period.start) as f64;
        let (start, end) = (since_start(time.start), since_start(time.end));
        let row = self.rows.entry(rank).or_insert([(0.0, 0.0); COLUMNS]);
        let (first, last) = (share(start, width) as usize, share(end, width) as usize);
        for (column, (computed, known)) in row.iter_mut().enumerate().take(last + 1).skip(first) {
            let left = column as f64 * width;
            let overlap = (end.min(left + width) - start.max(left)).max(0.0);
            *computed += (computing * overlap) as f32;
            *known += overlap as f32;
        }
    }

    fn add_metrics(&mut self, figures: &Figures, clocks: &Clocks) {
        let intervals = || {
            figures.ranks.iter().flat_map(|(number, rank)| {
                let back = clocks.ahead_ns(*number).saturating_neg();
                rank.history.intervals().map(move |(Range { start, end }, seconds)| {
                    let time = start.saturating_add_signed(back)..end.saturating_add_signed(back);
                    (*number, time, seconds)
                })
            })
        };
        let start = intervals().map(|(_, time, _)| time.start).min().unwrap_or(0);
        self.period = start..intervals().map(|(_, time, _)| time.end).max().unwrap_or(0);
        intervals().for_each(|(rank, time, seconds)| self.add(rank, &time, seconds));
    }

    /// Each cell is a percentage, or -1 where nothing is known.
    pub fn finish(mut self, figures: &Figures, clocks: &Clocks) -> Value {
        if self.basis == Basis::Exact {
            self.add_metrics(figures, clocks);
        }
        let percent = |&(computed, known): &(f32, f32)| {
            if known > 0.0 { (100.0 * computed / known).round() as i8 } else { -1 }
        };
        let cells = self.rows.values().map(|row| Vec::from_iter(row.iter().map(percent)));
        json!({
            "basis": self.basis,
            "seconds": to_seconds(self.period.end - self.period.start),
            "ranks": Vec::from_iter(self.rows.keys()),
            "cells": Vec::from_iter(cells),
        })
    }
}
