//! Tracks the open calls, and attributes time to the innermost one.

use super::Writer;
use crate::buffer::layout::{FRAMES, Frame};
use crate::buffer::{Site, system};

/// A region's id has its buffer's thread index in the high bits, and a count in this many low bits.
pub(super) const REGION_COUNT_BITS: u32 = 36;

/// The state at a call's start, which [`Writer::leave`] needs.
#[derive(Clone, Copy, Default)]
pub struct Entered {
    pub start: u64,
    accounted: u64,
}

#[inline(always)]
fn call_word(site: u16, peer: Option<u32>) -> u64 {
    u64::from(site) | u64::from(peer.map_or(0, |peer| peer.wrapping_add(1))) << 32
}

impl Writer<'_> {
    /// The innermost open region, or zero.
    #[inline(always)]
    pub fn current_region(&self) -> u64 {
        self.activity().region.get()
    }

    /// An id that no other region of this process has had lately. It takes 48 bits.
    #[inline(always)]
    pub fn new_region(&self) -> u64 {
        let id = self.activity().regions.get().wrapping_add(1);
        self.activity().regions.set(id);
        id
    }

    /// Makes a call the current one. `region` is its id if others may nest in it, else zero.
    #[inline(always)]
    pub fn enter(&self, site: Site<'_>, peer: Option<u32>, region: u64, start: u64) -> Entered {
        let activity = self.activity();
        let depth = activity.depth.get();
        if let Some(frame) = self.buffer.tables.frames.get(depth as usize) {
            frame.call.set(call_word(site.id, peer));
            frame.start.set(start);
            frame.region.set(region);
            frame.outer.set(activity.region.get());
            if region != 0 {
                activity.region.set(region);
            }
        }
        activity.depth.publish(depth.wrapping_add(1));
        Entered { start, accounted: activity.accounted.get() }
    }

    /// Makes further calls nest in `parent`, and not in the region just entered, which gets no span.
    #[allow(dead_code, reason = "only the probe hides regions this way")]
    #[inline(always)]
    pub fn nest_in(&self, parent: u64) {
        self.activity().region.set(parent);
    }

    /// Ends what [`Writer::enter`] began. Returns its ticks, less those of the calls nested in it.
    #[inline(always)]
    pub fn leave(&self, site: Site<'_>, region: u64, entered: Entered, end: u64) -> u64 {
        let activity = self.activity();
        let below = activity.depth.get().wrapping_sub(1);
        match self.buffer.tables.frames.get(below as usize).filter(|_| region != 0) {
            Some(top) if top.region.get() != region => self.leave_out_of_order(region),
            Some(top) => {
                if activity.region.get() == region {
                    activity.region.set(top.outer.get());
                }
                activity.depth.set(below);
            }
            None => activity.depth.set(below),
        }
        let own = self.own_ticks(entered, end);
        self.account(site, own);
        own
    }

    #[cold]
    fn leave_out_of_order(&self, region: u64) {
        let activity = self.activity();
        let frames = &self.buffer.tables.frames[..FRAMES.min(activity.depth.get() as usize)];
        let Some(place) = frames.iter().rposition(|frame| frame.region.get() == region) else {
            return;
        };
        let outer = frames[place].outer.get();
        let or_outer = |id: u64| if id == region { outer } else { id };
        for (lower, upper) in frames[place..].iter().zip(&frames[place + 1..]) {
            let Frame { call, start, region, outer } = lower;
            call.set(upper.call.get());
            start.set(upper.start.get());
            region.set(upper.region.get());
            outer.set(or_outer(upper.outer.get()));
        }
        activity.region.set(or_outer(activity.region.get()));
        activity.depth.set(frames.len() as u64 - 1);
    }

    #[inline(always)]
    fn own_ticks(&self, entered: Entered, end: u64) -> u64 {
        let ticks = end.saturating_sub(entered.start);
        match self.activity().accounted.get().wrapping_sub(entered.accounted) {
            0 => ticks,
            nested => {
                std::hint::cold_path();
                ticks.saturating_sub(nested)
            }
        }
    }

    /// Attributes ticks of this thread to a site, so that the enclosing calls do not count them too.
    #[inline(always)]
    pub fn account(&self, site: Site<'_>, own_ticks: u64) {
        self.activity().accounted.add(own_ticks);
        if !site.is_runtime() {
            self.activity().outside.add(own_ticks);
        }
    }
}

/// A leaf is a call of the runtime that is nobody's parent, and of which one is open at a time.
/// MPI's calls are leaves, and so need no frame.
#[allow(dead_code, reason = "only the probe knows of MPI")]
impl<'a> Writer<'a> {
    #[inline(always)]
    pub fn enter_leaf(&self, site: Site<'_>, peer: Option<u32>, start: u64) -> Entered {
        let activity = self.activity();
        // The program's own work has pushed these entries out of the cache. They load while the call
        // runs.
        system::prefetch(site.entry);
        system::prefetch(site.operation);
        activity.leaf_call.set(call_word(site.id, peer));
        activity.leaf_start.publish(start);
        Entered { start, accounted: activity.accounted.get() }
    }

    /// As [`Writer::leave`].
    #[inline(always)]
    pub fn leave_leaf(&self, entered: Entered, end: u64) -> u64 {
        let own = self.own_ticks(entered, end);
        self.activity().accounted.add(own);
        self.abandon_leaf();
        own
    }

    #[inline(always)]
    pub fn abandon_leaf(&self) {
        self.activity().leaf_start.set(0);
    }
}
