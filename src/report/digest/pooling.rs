//! Lets the ranks of a very large job that spend their time alike share one table of operations.
//!
//! Each rank keeps its own times, and all totals stay exact.

use crate::report::figures::{BySite, Figures, OperationStats, Rank};
use crate::report::numbers::share;
use crate::report::site::Site;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Ranks are alike if they compute within this factor of each other, or both less than this share of the work.
const COMPUTE_FACTOR: f64 = 1.1;
const LEAST_COMPUTE: f64 = 0.01;
/// They also agree to this share of the work in packing and in their own MPI-IO.
const LOCAL_SHARE: f64 = 0.05;

/// Gives the ranks of each pool.
pub fn pool(figures: &mut Figures) -> Vec<Vec<u32>> {
    let (work, mut pools) = (figures.working_seconds(), BTreeMap::<_, Vec<u32>>::new());
    for (number, rank) in &figures.ranks {
        let compute = share(rank.compute_seconds, work).max(LEAST_COMPUTE).log(COMPUTE_FACTOR);
        let local = share(rank.seconds_in(Site::is_local), work) / LOCAL_SHARE;
        pools
            .entry((rank.program.clone(), compute as i32, local as i32))
            .or_default()
            .push(*number);
    }
    for numbers in pools.values() {
        let (count, weight) = (numbers.len() as u64, 1.0 / numbers.len() as f64);
        let (operations, site_seconds) = sums(numbers.iter().map(|number| &*figures.ranks[number]));
        let mean = |divide: &dyn Fn(u64) -> u64| -> BySite<OperationStats> {
            Rc::new(
                operations
                    .iter()
                    .map(|(site, sum)| (site.clone(), sum.scaled(weight, divide)))
                    .collect(),
            )
        };
        // The first rank takes what the division leaves over.
        let (of_first, of_others) =
            (mean(&|sum| sum / count + sum % count), mean(&|sum| sum / count));
        let site_seconds =
            Rc::new(site_seconds.into_iter().map(|(site, sum)| (site, weight * sum)).collect());
        for (place, number) in numbers.iter().enumerate() {
            let Some(rank) = figures.ranks.get_mut(number) else { continue };
            rank.operations = if place == 0 { of_first.clone() } else { of_others.clone() };
            rank.site_seconds = Rc::clone(&site_seconds);
            rank.peer_bytes.clear();
        }
    }
    pools.into_values().collect()
}

type Sums<T> = BTreeMap<Rc<Site>, T>;

fn sums<'a>(ranks: impl Iterator<Item = &'a Rank>) -> (Sums<OperationStats>, Sums<f64>) {
    let (mut operations, mut site_seconds) = (Sums::<OperationStats>::new(), Sums::new());
    for rank in ranks {
        for (site, stats) in rank.operations.iter() {
            operations.entry(site.clone()).or_default().add(stats);
        }
        for (site, seconds) in rank.site_seconds.iter() {
            *site_seconds.entry(site.clone()).or_default() += seconds;
        }
    }
    (operations, site_seconds)
}
