//! A digest as bytes, and the merge of such bytes into another digest. Only the same release reads them.

use super::{Digest, Extent, NodeSteps};
use crate::model::{Operation, attributes::Location};
use crate::report::figures::{BySite, Figures, OperationStats, Rank};
use crate::report::site::{Site, SiteId, Sites};
use crate::stacks::profile::StackProfile;
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

#[derive(Serialize, Deserialize)]
struct Encoded {
    job: String,
    run: String,
    user: Option<String>,
    world_size: Option<u32>,
    extent: Extent,
    sites: Vec<(Operation, Location)>,
    operations: Vec<Vec<(SiteId, OperationStats)>>,
    site_seconds: Vec<Vec<(SiteId, f64)>>,
    /// Each with its number, and the places of its two tables.
    ranks: Vec<(u32, [usize; 2], Box<Rank>)>,
    stacks: StackProfile,
    steps: Vec<NodeSteps>,
}

/// Writes each table once, however many ranks share it.
#[derive(Default)]
struct TableWriter<T> {
    tables: Vec<Vec<(SiteId, T)>>,
    places: FxHashMap<usize, usize>,
}

impl<T: Copy> TableWriter<T> {
    fn place(&mut self, table: &BySite<T>, site_id: &mut impl FnMut(&Rc<Site>) -> SiteId) -> usize {
        *self.places.entry(Rc::as_ptr(table) as usize).or_insert_with(|| {
            self.tables.push(table.iter().map(|(site, value)| (site_id(site), *value)).collect());
            self.tables.len() - 1
        })
    }
}

fn read_tables<T>(tables: Vec<Vec<(SiteId, T)>>, sites: &[Rc<Site>]) -> Option<Vec<BySite<T>>> {
    let entry = |(SiteId(place), value)| Some((Rc::clone(sites.get::<usize>(place)?), value));
    let table =
        |entries: Vec<_>| entries.into_iter().map(entry).collect::<Option<_>>().map(Rc::new);
    tables.into_iter().map(table).collect()
}

fn shared_sites(all: Vec<(Operation, Location)>, sites: &mut Sites) -> Vec<Rc<Site>> {
    all.into_iter()
        .map(|(operation, location)| sites.shared(Site { operation, location }))
        .collect()
}

impl Digest {
    pub fn encode(self) -> Vec<u8> {
        let Self {
            figures: Figures { job, run, user, world_size, ranks, stacks, .. },
            steps,
            extent,
        } = self;
        let (mut sites, mut ids) = (Vec::new(), FxHashMap::default());
        let mut site_id = |site: &Rc<Site>| {
            *ids.entry(Rc::as_ptr(site)).or_insert_with(|| {
                sites.push((site.operation.clone(), site.location.clone()));
                SiteId(sites.len() - 1)
            })
        };
        let (mut operations, mut site_seconds) = (TableWriter::default(), TableWriter::default());
        let ranks = Vec::from_iter(ranks.into_iter().map(|(number, rank)| {
            let of_operations = operations.place(&rank.operations, &mut site_id);
            (number, [of_operations, site_seconds.place(&rank.site_seconds, &mut site_id)], rank)
        }));
        let (operations, site_seconds) = (operations.tables, site_seconds.tables);
        let encoded = Encoded {
            job,
            run,
            user,
            world_size,
            extent,
            sites,
            operations,
            site_seconds,
            ranks,
            stacks,
            steps,
        };
        postcard::to_stdvec(&encoded).expect("bug: writing to memory cannot fail")
    }

    /// Of two launches, the earlier must come first.
    pub fn merge(&mut self, bytes: &[u8]) -> Result<()> {
        let other: Encoded = postcard::from_bytes(bytes)?;
        let figures = &mut self.figures;
        let sites = shared_sites(other.sites, &mut figures.sites);
        let tables =
            read_tables(other.operations, &sites).zip(read_tables(other.site_seconds, &sites));
        let (operations, site_seconds) = tables.context("a table names an unknown site")?;
        let mut names = [None, None];
        for (number, [of_operations, of_sites], mut rank) in other.ranks {
            let tables = operations.get(of_operations).zip(site_seconds.get(of_sites));
            let (operations, site_seconds) = tables.context("a rank names an unknown table")?;
            (rank.operations, rank.site_seconds) = (operations.clone(), site_seconds.clone());
            // A node's ranks share these names, as they did before they were encoded.
            for (own, latest) in [&mut rank.host, &mut rank.program].into_iter().zip(&mut names) {
                if own == latest { own.clone_from(latest) } else { latest.clone_from(own) }
            }
            figures.add_process(number, rank);
        }
        if figures.run.is_empty() {
            (figures.job, figures.run, figures.user) = (other.job, other.run, other.user);
        }
        figures.world_size = figures.world_size.max(other.world_size);
        figures.has_metrics = !figures.ranks.is_empty();
        figures.program =
            figures.ranks.values().next().and_then(|it| it.program.as_deref().map(Into::into));
        figures.stacks.merge(other.stacks);
        self.steps.extend(other.steps);
        self.extent.add(other.extent);
        Ok(())
    }

    /// Makes it the digest of a finished node with other ranks, for a benchmark. All but the first
    /// `late` of them compute half as long.
    pub fn simulate_node(&mut self, first_rank: u32, late: usize) {
        let (figures, host) = (&mut self.figures, Rc::<str>::from(format!("node{first_rank}")));
        let moved = std::mem::take(&mut figures.ranks).into_iter();
        figures.ranks.extend(moved.map(|(number, rank)| (number + first_rank, rank)));
        figures.ranks.values_mut().for_each(|rank| rank.host = Some(host.clone()));
        figures.ranks.values_mut().skip(late).for_each(|rank| rank.compute_seconds /= 2.0);
        let moved = std::mem::take(&mut figures.stacks.ranks).into_iter();
        figures.stacks.ranks.extend(moved.map(|(number, rank)| (number + first_rank, rank)));
        self.extent.running_seconds = None;
    }
}
