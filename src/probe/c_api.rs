//! The functions of `include/rankspan.h`, which says what each does and what its pointers must be.

use crate::buffer::masks::{self, Which};
use crate::buffer::{
    SiteDescription, clock::Clock, fields::Fields, local, thread_state, writer::StepEnd,
};
use crate::foreign::{bytes, guarded, text};
use crate::model::{Category, Level, Operation, Runtime, hash, say};
use crate::regions::{CallDetails, ThreadSite, UNNAMED, place, with_regions};
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

/// `rankspan_site`. Programs have this layout compiled in, so it may never change.
#[repr(C)]
struct CallSite {
    name: *const c_char,
    category: *const c_char,
    file: *const c_char,
    line: c_int,
    /// The hash of the site's strings and line, or zero before its first use.
    key: AtomicU64,
    /// The header skips the call while the first points to the value of the second.
    generation: AtomicPtr<AtomicU64>,
    excluded_in: AtomicU64,
}

/// The strings of a [`CallSite`] are null or end in a NUL. That is all that its methods rely on.
impl CallSite {
    fn temporary(name: *const c_char, category: *const c_char) -> Self {
        let (key, generation, excluded_in) = Default::default();
        Self { name, category, file: std::ptr::null(), line: 0, key, generation, excluded_in }
    }

    #[inline(always)]
    fn texts(&self) -> [&[u8]; 3] {
        // SAFETY: the header asks for such strings, which last as long as the site.
        [self.name, self.category, self.file].map(|start| unsafe { bytes(start) })
    }

    /// `None` if there is nothing to record.
    #[inline(always)]
    fn thread_site(&self) -> Option<ThreadSite> {
        let key = match self.key.load(Ordering::Relaxed) {
            0 => self.make_key(),
            key => key,
        };
        ThreadSite::find(key, || self.describe()).filter(ThreadSite::is_wanted)
    }

    /// Like `thread_site`, for a static site. The header then skips an excluded site until a mask
    /// changes.
    #[inline(always)]
    fn thread_site_or_exclude(&self) -> Option<ThreadSite> {
        loop {
            match self.thread_site() {
                None if !self.exclude() => {}
                found => return found,
            }
        }
    }

    /// Marks the site as excluded. Returns false if a mask has just admitted it after all.
    #[cold]
    fn exclude(&self) -> bool {
        let generation = masks::generation();
        // The generation is read first, so that a mask that changes meanwhile is not missed.
        let now = generation.load(Ordering::Acquire);
        let is_unwanted = self.thread_site().is_none();
        if is_unwanted {
            self.excluded_in.store(now, Ordering::Relaxed);
            self.generation.store(std::ptr::from_ref(generation).cast_mut(), Ordering::Relaxed);
        }
        is_unwanted
    }

    #[inline(never)]
    fn make_key(&self) -> u64 {
        let [name, category, file] = self.texts().map(hash::bytes);
        let key =
            hash::mix(name ^ category.rotate_left(21) ^ file.rotate_left(42), self.line as u64);
        self.key.store(key, Ordering::Relaxed);
        key
    }

    #[cold]
    fn describe(&self) -> SiteDescription {
        let [name, category, file] = self.texts();
        let name = text(name).unwrap_or_else(|| UNNAMED.into());
        let category = text(category).map_or(Category::User, |word| {
            Category::named(&word).unwrap_or_else(|| {
                let known = Category::listed();
                thread_state::preserve(|| say(format_args!(
                    "`{name}` counts as `user`, since `{word}` is not a category; use one of {known}"
                )));
                Category::User
            })
        });
        let operation = Operation { name, runtime: Runtime::App, category, class: None };
        SiteDescription::new(operation, place(file, self.line), Level::Terse)
    }
}

#[inline(always)]
fn begin(thread_site: Option<ThreadSite>, peer: c_int, bytes: i64) -> Option<u64> {
    let thread_site = thread_site?;
    with_regions(
        #[inline(always)]
        |regions| {
            regions.begin(None, Some(thread_site), |details, _| {
                let (peer, bytes) = (peer.try_into().ok(), bytes.try_into().ok());
                if peer.is_some() || bytes.is_some() {
                    *details = Some(CallDetails {
                        peer,
                        tag: None,
                        bytes,
                        direction: thread_site.site.direction(),
                    });
                }
            })
        },
    )
}

fn count(thread_site: Option<ThreadSite>, value: u64) {
    if let Some(thread_site) = thread_site {
        thread_site.instant(
            &CallDetails { bytes: Some(value), ..CallDetails::default() },
            &Fields::default(),
        );
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankspan_begin(name: *const c_char) -> u64 {
    guarded(|| begin(CallSite::temporary(name, std::ptr::null()).thread_site(), -1, -1))
        .unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankspan_begin_operation(
    name: *const c_char,
    category: *const c_char,
    peer: c_int,
    bytes: i64,
) -> u64 {
    guarded(|| begin(CallSite::temporary(name, category).thread_site(), peer, bytes)).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn rankspan_begin_at(site: Option<&CallSite>, peer: c_int, bytes: i64) -> u64 {
    guarded(
        #[inline(always)]
        || begin(site?.thread_site_or_exclude(), peer, bytes),
    )
    .unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn rankspan_end(region: u64) {
    if region != 0 {
        guarded(
            #[inline(always)]
            || {
                with_regions(
                    #[inline(always)]
                    |regions| regions.end(region, true, |_| ()),
                )
            },
        );
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankspan_count(name: *const c_char, value: u64) {
    guarded(|| count(CallSite::temporary(name, std::ptr::null()).thread_site(), value));
}

#[unsafe(no_mangle)]
extern "C" fn rankspan_count_at(site: Option<&CallSite>, value: u64) {
    guarded(|| count(site.and_then(CallSite::thread_site_or_exclude), value));
}

#[unsafe(no_mangle)]
extern "C" fn rankspan_step() {
    guarded(|| {
        if crate::prepare()
            && let Some(writer) = local::writer()
        {
            writer.end_step(StepEnd::Marked, Clock::of_this_node().ticks());
        }
    });
}

/// Runs `work` on the mask with this number. After an error it prints the reason and returns -1.
fn with_mask(which: c_int, work: impl FnOnce(Which) -> Result<c_int, String>) -> c_int {
    let attempt = || {
        crate::prepare();
        let result = match which {
            0 => work(Which::Spans),
            1 => work(Which::Statistics),
            _ => Err(format!("there is no mask {which}; use RANKSPAN_MASK or RANKSPAN_STATS_MASK")),
        };
        result.map_err(say).ok()
    };
    guarded(|| thread_state::preserve(attempt)).unwrap_or(-1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankspan_set_mask(which: c_int, mask: *const c_char) -> c_int {
    // SAFETY: the header asks for a string.
    let mask = String::from_utf8_lossy(unsafe { bytes(mask) });
    with_mask(which, |which| masks::set(which, &mask).map(|()| 0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rankspan_get_mask(which: c_int, out: *mut c_char, size: usize) -> c_int {
    with_mask(which, |which| {
        let mask = masks::get(which);
        if let Some(room) = size.checked_sub(1).filter(|_| !out.is_null()) {
            let length = mask.len().min(room);
            // SAFETY: the header asks for `size` bytes at `out`, and these are no more.
            unsafe {
                out.copy_from(mask.as_ptr().cast(), length);
                out.add(length).write(0);
            }
        }
        Ok(mask.len() as c_int)
    })
}
