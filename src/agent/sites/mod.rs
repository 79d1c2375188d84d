//! Gives the call sites in a process's buffers their operations and source lines.

mod symbolizer;

use super::data::Site;
use super::source::Source;
use super::time::Nanos;
use crate::buffer::layout::Buffer;
use crate::model::{Level, Operation, Place, attributes::Location};
use crate::symbols::Origin;
use rustc_hash::FxHashSet;
use std::sync::Arc;
use std::time::Duration;
use symbolizer::{Code, Symbolizer};

/// Most lines are found at once, so a round waits this long for new ones.
const QUICK_ANSWER: Duration = Duration::from_millis(10);
/// If no line has been found for this long, calls go on without theirs.
const LINE_TIMEOUT: Duration = Duration::from_secs(10);

/// The sites of all processes on the node.
pub struct SiteRegistry {
    sites: FxHashSet<Arc<Site>>,
    symbolizer: Symbolizer,
    /// When the symbolizer last had nothing to do, or gave an answer.
    last_progress: Nanos,
}

/// One process's sites, by thread and by their ids in that thread's buffer.
#[derive(Default)]
pub struct SiteTable {
    threads: Vec<Vec<Option<BufferSite>>>,
    /// The sites that have no location yet, each by its thread and id.
    unlocated: Vec<(usize, u16, Code)>,
}

/// A site, with what one buffer says of it.
#[derive(Clone)]
pub struct BufferSite {
    pub site: Arc<Site>,
    /// The id of its operation in that buffer.
    pub operation: u16,
    pub level: Level,
}

impl SiteRegistry {
    pub fn new() -> Self {
        Self {
            sites: FxHashSet::default(),
            symbolizer: Symbolizer::start(),
            last_progress: Nanos(0),
        }
    }

    fn intern(&mut self, operation: Operation, location: Location) -> Arc<Site> {
        let site = Site { operation, location };
        self.sites.get(&site).cloned().unwrap_or_else(|| {
            let site = Arc::new(site);
            self.sites.insert(site.clone());
            site
        })
    }

    /// Reads the process's new sites, and the lines that have been found. Says whether the table is
    /// ready: that it has all lines, or that the rest are not worth waiting for.
    pub fn update(&mut self, table: &mut SiteTable, source: &Source, now: Nanos) -> bool {
        table.threads.resize_with(source.buffers().len(), Vec::new);
        for (thread, buffer) in source.buffers().enumerate() {
            for id in table.threads[thread].len() as u16..buffer.site_count() {
                let (site, code) = self.read(buffer, id).unzip();
                table.threads[thread].push(site);
                table.unlocated.extend(code.flatten().map(|code| (thread, id, code)));
            }
        }
        if table.unlocated.is_empty() {
            return true;
        }
        let was_idle = !self.symbolizer.is_busy();
        self.locate(table, source);
        if self.symbolizer.collect(if was_idle { QUICK_ANSWER } else { Duration::ZERO }) || was_idle
        {
            self.last_progress = now;
            self.locate(table, source);
        }
        table.unlocated.is_empty() || now.since(self.last_progress) > LINE_TIMEOUT
    }

    /// With the code that has yet to be located.
    fn read(&mut self, buffer: Buffer<'_>, id: u16) -> Option<(BufferSite, Option<Code>)> {
        let (operation, place, level) = buffer.site(id)?;
        let (location, code) = match place {
            Place::Code { module, address } if !Origin::of_module(&module.path).is_mpi() => {
                (Location::default(), Some((module, address)))
            }
            other => (Location::of(other), None),
        };
        let site = self.intern(buffer.operation(operation)?, location);
        Some((BufferSite { site, operation, level }, code))
    }

    fn locate(&mut self, table: &mut SiteTable, source: &Source) {
        table.unlocated.retain(|(thread, id, code)| {
            let location = self.symbolizer.locate(code, source.id.map(|id| id.in_proc)).cloned();
            let Some(location) = location else { return true };
            if let Some(known) = &mut table.threads[*thread][usize::from(*id)] {
                known.site = self.intern(known.site.operation.clone(), location);
            }
            false
        });
    }
}

impl SiteTable {
    #[inline]
    pub fn get(&self, thread: usize, id: u16) -> Option<&BufferSite> {
        self.threads.get(thread)?.get(usize::from(id))?.as_ref()
    }

    pub fn of_thread(&self, thread: usize) -> impl Iterator<Item = (u16, &BufferSite)> {
        let sites = self.threads.get(thread).into_iter().flatten();
        (0..).zip(sites).filter_map(|(id, site)| Some((id, site.as_ref()?)))
    }
}
