//! Operations whose beginning and end come as two calls, which need not pair up or nest.

use crate::buffer::fields::Fields;
use crate::buffer::layout::FRAMES;
use crate::buffer::record::{Call, Role};
use crate::buffer::writer::{Entered, Writer};
use crate::buffer::{Site, SiteDescription, clock::Clock, local};
use crate::foreign::text;
use crate::model::{Direction, Place, say};
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

/// Bounds the memory of a program that begins regions and never ends them.
const MAX_DEPTH: usize = 1024;
pub const UNNAMED: &str = "(unnamed)";

static UNMATCHED_EVENTS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static REGIONS: RefCell<Regions> = RefCell::new(Regions::new());
}

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
}

/// A site in the calling thread's buffer.
#[derive(Clone, Copy)]
pub struct ThreadSite {
    pub writer: &'static Writer<'static>,
    pub site: Site<'static>,
}

#[derive(Clone, Copy, Default)]
pub struct CallDetails {
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub bytes: Option<u64>,
    /// Which way the bytes move, if they are payload.
    pub direction: Option<Direction>,
}

struct Open {
    /// The key by which the operation's end names it.
    key: u64,
    /// `None` if the operation is not recorded. Its entry then only keeps its end from closing another.
    thread_site: Option<ThreadSite>,
    /// `None` for most regions of a program's own.
    details: Option<CallDetails>,
    fields: Fields,
    region: u64,
    parent: u64,
    entered: Entered,
}

/// One thread's open operations, outermost first.
pub struct Regions {
    clock: Clock,
    /// The entries from `depth` on are closed, and are kept to reuse their fields' memory.
    open: Vec<Open>,
    depth: usize,
}

impl ThreadSite {
    /// Finds or adds the site. `None` if there is no agent to record for.
    #[inline(always)]
    pub fn find(key: u64, describe: impl FnOnce() -> SiteDescription) -> Option<Self> {
        let writer = local::existing_writer().or_else(first_writer)?;
        Some(Self { writer, site: writer.site(key, describe) })
    }

    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.site.is_wanted()
    }

    /// Records an operation that takes no time.
    pub fn instant(self, details: &CallDetails, fields: &Fields) {
        let (now, parent) = (Clock::of_this_node().ticks(), self.writer.current_region());
        self.submit(
            details,
            fields,
            Call { start: now, end: now, parent, ..Call::default() },
            None,
        );
    }

    #[inline(never)]
    fn submit(self, details: &CallDetails, fields: &Fields, call: Call, own_ticks: Option<u64>) {
        let call = self.count(*details, call, own_ticks);
        self.writer.record_with(self.site, &call, &[], fields);
    }

    /// Counts the call, and returns it as it is to be recorded.
    #[inline(always)]
    fn count(self, details: CallDetails, call: Call, own_ticks: Option<u64>) -> Call {
        let (Self { writer, site }, CallDetails { peer, tag, bytes, direction }) = (self, details);
        let ticks = own_ticks.map(|_| call.end.saturating_sub(call.start));
        writer.count(site, ticks, own_ticks.unwrap_or(0), bytes);
        if let (Some(direction), Some(bytes)) = (direction, bytes) {
            writer.count_payload(site, direction, peer, bytes);
        }
        writer.seen_at(call.end);
        Call { site: site.id, thread: writer.thread(), peer, tag, bytes, ..call }
    }
}

/// The calling thread's writer, or `None` if there is no agent to record for.
#[cold]
pub fn first_writer() -> Option<&'static Writer<'static>> {
    crate::prepare().then(local::writer_ref)?
}

/// Runs `work` on this thread's regions, except in a signal handler that interrupted such work, or
/// while the thread is ending.
#[inline(always)]
pub fn with_regions<T>(work: impl FnOnce(&mut Regions) -> T) -> Option<T> {
    // SAFETY: this keeps `work` out of a closure, which the compiler would not inline. The value is
    // dropped only by its own thread, at its end, and so not during this call.
    let regions = unsafe { &*REGIONS.try_with(std::ptr::from_ref).ok()? };
    Some(work(&mut *regions.try_borrow_mut().ok()?))
}

pub fn place(file: &[u8], line: i32) -> Place {
    let line = u32::try_from(line).ok().filter(|line| *line > 0);
    text(file).map_or(Place::Unknown, |file| Place::Source { file, line })
}

impl Regions {
    pub fn new() -> Self {
        Self { clock: Clock::of_this_node(), open: Vec::new(), depth: 0 }
    }

    /// Begins an operation, and returns its region's id. That id is also its key, unless `key` is
    /// given.
    #[inline(always)]
    pub fn begin(
        &mut self,
        key: Option<u64>,
        thread_site: Option<ThreadSite>,
        describe: impl FnOnce(&mut Option<CallDetails>, &mut Fields),
    ) -> u64 {
        if self.depth == self.open.len() {
            self.make_room();
        }
        let open = &mut self.open[self.depth];
        self.depth += 1;
        (open.thread_site, open.region) = (thread_site, 0);
        if let Some(ThreadSite { writer, site }) = thread_site {
            open.details = None;
            open.fields.clear();
            describe(&mut open.details, &mut open.fields);
            let peer = open.details.and_then(|details| details.peer);
            (open.parent, open.region) = (writer.current_region(), writer.new_region());
            open.entered = writer.enter(site, peer, open.region, self.clock.ticks());
            if !site.is_traced() {
                writer.nest_in(open.parent);
            }
        }
        open.key = key.unwrap_or(open.region);
        open.region
    }

    #[cold]
    fn make_room(&mut self) {
        if self.depth == MAX_DEPTH {
            // This closes the oldest operation that has no frame in the buffer, so that the frames stay
            // true.
            self.close_below(FRAMES, false, &mut |_| ());
            return count_unmatched();
        }
        let (details, fields, entered) = Default::default();
        self.open.push(Open {
            key: 0,
            thread_site: None,
            details,
            fields,
            region: 0,
            parent: 0,
            entered,
        });
    }

    /// Ends the innermost operation with this key. It is recorded only if it is to be `kept`.
    #[inline(always)]
    pub fn end(&mut self, key: u64, kept: bool, mut add: impl FnMut(&mut Fields)) {
        match self.open.get_mut(self.depth.wrapping_sub(1)) {
            Some(top) if top.key == key => {
                self.depth -= 1;
                top.close(self.clock, kept, &mut add);
            }
            _ => self.end_below(key, kept, &mut add),
        }
    }

    #[cold]
    fn end_below(&mut self, key: u64, kept: bool, add: &mut dyn FnMut(&mut Fields)) {
        match self.open[..self.depth].iter().rposition(|open| open.key == key) {
            Some(place) => self.close_below(place, kept, add),
            None if kept => count_unmatched(),
            None => {}
        }
    }

    fn close_below(&mut self, place: usize, kept: bool, add: &mut dyn FnMut(&mut Fields)) {
        self.open[place].close(self.clock, kept, add);
        self.open[place..self.depth].rotate_left(1);
        self.depth -= 1;
    }
}

impl Open {
    #[inline(always)]
    fn close(&mut self, clock: Clock, kept: bool, add: impl FnOnce(&mut Fields)) {
        let end = clock.ticks();
        // A forked child inherits its parent's open regions, but must not write that buffer.
        let is_own = |thread_site: &ThreadSite| {
            local::existing_writer().is_some_and(|writer| std::ptr::eq(writer, thread_site.writer))
        };
        let Some(thread_site) = self.thread_site.filter(is_own) else { return };
        let own_ticks =
            Some(thread_site.writer.leave(thread_site.site, self.region, self.entered, end));
        if !kept {
            return;
        }
        add(&mut self.fields);
        let (start, role) = (self.entered.start, Role::Region(self.region));
        let call = Call { start, end, parent: self.parent, role, ..Call::default() };
        if self.details.is_none() && self.fields.is_empty() && !thread_site.site.is_poll() {
            thread_site.writer.record(
                thread_site.site,
                thread_site.count(CallDetails::default(), call, own_ticks),
            );
        } else {
            let role = if thread_site.site.is_poll() { Role::Plain } else { role };
            thread_site.submit(
                &self.details.unwrap_or_default(),
                &self.fields,
                Call { role, ..call },
                own_ticks,
            );
        }
    }
}

#[cold]
fn count_unmatched() {
    extern "C" fn report() {
        say(format_args!(
            "{} events were left out: they ended what their thread had not begun, or were nested over {MAX_DEPTH} deep",
            UNMATCHED_EVENTS.load(Ordering::Relaxed)
        ));
    }
    if UNMATCHED_EVENTS.fetch_add(1, Ordering::Relaxed) == 0 {
        atexit(report);
    }
}
