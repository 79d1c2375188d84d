//! Counts and times the outermost parallel regions, and the serial code between them.

use super::{Data, is_rank, team::Team};
use crate::buffer::record::{Call, Role};
use crate::buffer::writer::{Entered, Writer};
use crate::buffer::{Site, clock::Clock, local, thread_state};
use crate::callers::{self, Cache, Caller};
use crate::foreign::guarded;
use crate::model::{Category, Operation, Runtime, openmp};
use crate::{kokkos, modules::Modules};
use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_uint};

/// A region is measured, and gets a span, if the last one at its site took this long.
const LONG_SECONDS: f64 = 1e-4;
/// Of shorter regions, this many are measured at first, and then one in this many. It is prime, so that it
/// falls into step with no loop.
const FIRST_MEASURED: u8 = 16;
const MEASURED_EVERY: u8 = 251;
/// A share of 1 in [`Sites::idle_share`].
const WHOLE: u64 = 1 << 16;
/// Stands for a parallel region among a cache's functions. It is the number of no wrapped function.
const REGION: usize = usize::MAX;

thread_local! {
    /// The regions that the thread is in. It stays above zero on the runtime's own threads.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static STARTER: RefCell<Option<Box<Starter>>> = const { RefCell::new(None) };
}

/// A thread that starts parallel regions.
struct Starter {
    clock: Clock,
    long_ticks: u64,
    callers: Cache<Sites>,
    team: &'static Team,
    open: Option<OpenRegion>,
    /// The end of its last region, and its ticks in the runtime by then.
    serial_since: Option<(u64, u64)>,
}

/// What is kept for a region's place in the program, besides the region's own site.
struct Sites {
    barrier: u16,
    serial: u16,
    /// The share of the last measured region for which its threads were idle.
    idle_share: u16,
    /// How many of the first regions are still to be measured, and how many go unmeasured before the next.
    first_left: u8,
    to_skip: u8,
}

struct OpenRegion {
    address: usize,
    entered: Entered,
    runtime_ticks: u64,
    /// The ids of the region and of its parent, if it is measured.
    ids: Option<(u64, u64)>,
}

pub extern "C" fn thread_begin(kind: c_int) {
    /// `ompt_thread_initial`
    const INITIAL: c_int = 1;
    DEPTH.set(u32::from(kind != INITIAL));
}

pub extern "C" fn parallel_begin(
    _task: usize,
    _frame: usize,
    region: &Data,
    _threads: c_uint,
    _flags: c_int,
    address: usize,
) {
    region.set(0);
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        with_starter(
            #[inline(always)]
            |starter| starter.begin(region, address),
        );
    }
}

pub extern "C" fn parallel_end() {
    if DEPTH.replace(DEPTH.get().saturating_sub(1)) == 1 {
        with_starter(
            #[inline(always)]
            |starter| starter.end(),
        );
    }
}

#[inline(always)]
fn with_starter(work: impl FnOnce(&mut Starter) -> Option<()>) {
    guarded(
        #[inline(always)]
        || {
            // SAFETY: as in `regions::with_regions`.
            let starter = unsafe { &*STARTER.try_with(std::ptr::from_ref).ok()? };
            let mut starter = starter.try_borrow_mut().ok()?;
            if starter.is_none() {
                *starter = Starter::new();
            }
            work(starter.as_mut()?)
        },
    );
}

fn look_up(modules: &mut Modules, address: usize) -> Option<Caller<Sites>> {
    let operation = |name: &'static str, category| {
        move || Operation { name: name.into(), runtime: Runtime::OpenMp, category, class: None }
    };
    let key = |name: &'static str| (name.as_ptr() as usize, address);
    let writer = local::writer_ref()?;
    let [barrier, serial] =
        [(openmp::BARRIER, Category::Barrier), (openmp::SERIAL, Category::User)].map(
            |(name, category)| {
                callers::site_at(writer, modules, key(name), operation(name, category)).id
            },
        );
    let sites = Sites { barrier, serial, idle_share: 0, first_left: FIRST_MEASURED, to_skip: 0 };
    Caller::new(modules, (REGION, address), sites, operation(openmp::PARALLEL, Category::User))
}

#[inline(always)]
fn count(writer: &Writer<'static>, site: u16, ticks: u64) -> Site<'static> {
    let site = Site::numbered(writer.buffer.tables, site);
    writer.count(site, Some(ticks), ticks, None);
    site
}

impl Starter {
    #[cold]
    fn new() -> Option<Box<Self>> {
        let writer = is_rank().then(crate::regions::first_writer)??;
        thread_state::preserve(|| {
            let (clock, process) = (Clock::of_this_node(), writer.process);
            let start = match process.work_start.time.get() {
                0 => (process.started.get(), 0),
                time => (time, process.work_start.runtime_ticks.get()),
            };
            Some(Box::new(Self {
                clock,
                long_ticks: (LONG_SECONDS / clock.seconds_per_tick()) as u64,
                callers: Cache::new(),
                team: Box::leak(Box::default()),
                open: None,
                serial_since: Some(start)
                    .filter(|_| writer.buffer.tables.header.thread_index.get() == 0),
            }))
        })
    }

    #[inline(always)]
    fn begin(&mut self, region: &Data, address: usize) -> Option<()> {
        if kokkos::is_in_kernel() {
            self.serial_since = None;
            return None;
        }
        let Caller { writer, site, context: sites, .. } =
            self.callers.find(REGION, address, move |modules| look_up(modules, address))?;
        let (now, runtime_ticks) = (self.clock.ticks(), writer.runtime_ticks());
        if let Some((since, ticks_then)) = self.serial_since {
            let in_runtime = runtime_ticks.saturating_sub(ticks_then);
            count(writer, sites.serial, now.saturating_sub(since).saturating_sub(in_runtime));
        }
        let ids = (sites.to_skip == 0).then(|| {
            self.team.measure(region);
            (writer.new_region(), writer.current_region())
        });
        let site = site.refreshed();
        let entered = writer.enter(site, None, ids.map_or(0, |(own, _)| own), now);
        if let Some((_, parent)) = ids.filter(|_| !site.is_traced()) {
            writer.nest_in(parent);
        }
        self.open = Some(OpenRegion { address, entered, runtime_ticks, ids });
        Some(())
    }

    #[inline(always)]
    fn end(&mut self) -> Option<()> {
        let (end, OpenRegion { address, entered, runtime_ticks, ids }) =
            (self.clock.ticks(), self.open.take()?);
        let Caller { writer, site, context: sites, .. } =
            self.callers.find(REGION, address, move |modules| look_up(modules, address))?;
        let (site, ticks) = (site.refreshed(), end.saturating_sub(entered.start));
        self.serial_since = Some((end, writer.runtime_ticks()));
        let in_runtime = writer.runtime_ticks().saturating_sub(runtime_ticks);
        let idle = match ids {
            Some(_) => {
                let idle = self.team.idle_ticks(ticks, in_runtime);
                sites.idle_share =
                    (idle.saturating_mul(WHOLE) / ticks.max(1)).min(WHOLE - 1) as u16;
                idle
            }
            // A long region after short ones is not like them.
            None if ticks >= self.long_ticks => 0,
            None => ticks.saturating_sub(in_runtime) * u64::from(sites.idle_share) / WHOLE,
        };
        sites.first_left = sites.first_left.saturating_sub(1);
        sites.to_skip = match ticks >= self.long_ticks || sites.first_left > 0 {
            true => 0,
            false => sites.to_skip.checked_sub(1).unwrap_or(MEASURED_EVERY - 1),
        };
        writer.account(count(writer, sites.barrier, idle), idle);
        let own_ticks = writer.leave(site, ids.map_or(0, |(own, _)| own), entered, end);
        writer.count(site, Some(ticks), own_ticks, None);
        if let Some((own, parent)) = ids {
            let (start, role, thread) = (entered.start, Role::Region(own), writer.thread());
            writer.seen_at(end);
            writer.record(
                site,
                Call { site: site.id, start, end, thread, parent, role, ..Call::default() },
            );
        }
        Some(())
    }
}
