//! The tool's side of GASP 1.5, through which PGAS runtimes report what their threads do.

mod adapter;
mod arguments;
mod entry;
mod events;
mod numbering;
mod user;
mod variadic;

use crate::buffer::{SiteDescription, clock::Clock, fields::Fields, local, writer::StepEnd};
use crate::foreign::{bytes, text};
use crate::model::{Category, Level, Operation, Runtime, hash};
use crate::regions::{CallDetails, Regions, ThreadSite, UNNAMED, place};
use adapter::Adapter;
use events::{Argument, BarrierPhase};
use numbering::{KnownEvent, Numbering};
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicU32, Ordering};
use user::{UserEvent, UserEvents};
use variadic::VaList;

const MODELS: [Runtime; 5] =
    [Runtime::Upc, Runtime::Titanium, Runtime::Caf, Runtime::Mpi, Runtime::Shmem];
const START: c_int = 0;
const END: c_int = 1;
const ATOMIC: c_int = 2;

/// One thread of the runtime.
struct Context {
    runtime: Runtime,
    numbering: &'static Numbering,
    adapter: Option<Adapter>,
    has_agent: bool,
    /// What `gasp_control` sets.
    is_on: bool,
    user_events: UserEvents,
    regions: Regions,
    /// Room for the fields of an event that takes no time.
    fields: Fields,
    /// Where threads share a rank, one of them ends its steps.
    ends_steps: bool,
    barriers: u64,
    /// When this thread reached the current barrier.
    arrival: Option<u64>,
}

/// What comes with an event. Only [`entry`] makes one, from what GASP promises: the file is a string
/// or null, and the arguments are those of the event's tag.
struct Notification<'a> {
    file: *const c_char,
    line: c_int,
    arguments: &'a VaList,
}

#[derive(Clone, Copy)]
enum EventKind<'a> {
    User(&'a UserEvent),
    Upc(KnownEvent),
    Unknown(u32),
}

impl Context {
    fn new(model: c_int) -> Self {
        /// The process in which a context has been given the steps.
        static STEPPING: AtomicU32 = AtomicU32::new(0);
        let runtime = MODELS.get(model as usize).copied().unwrap_or(Runtime::App);
        let has_agent = crate::prepare();
        let is_upc = runtime == Runtime::Upc;
        let adapter = (is_upc && has_agent).then(Adapter::of_this_thread).flatten();
        if has_agent {
            adapter.map_or_else(local::writer_ref, |known| {
                local::assign_thread_rank(known.thread_rank)
            });
        }
        let (numbering, pid) =
            (if is_upc { *numbering::UPC } else { &numbering::NONE }, std::process::id());
        Self {
            runtime,
            numbering,
            adapter,
            has_agent,
            is_on: true,
            user_events: UserEvents::new(numbering.user_tags.clone()),
            regions: Regions::new(),
            fields: Fields::default(),
            ends_steps: adapter.is_some()
                || (is_upc && STEPPING.swap(pid, Ordering::Relaxed) != pid),
            barriers: 0,
            arrival: None,
        }
    }

    /// Handles an event. A program's own regions are the most frequent events, so they have a fast
    /// path.
    #[inline(always)]
    fn notify(&mut self, tag: u32, kind: c_int, notification: &Notification<'_>) {
        match self.user_events.find(tag).filter(|_| self.has_agent && self.is_on) {
            Some(_) if kind == END => self.regions.end(tag.into(), true, |_| ()),
            Some(event) if kind == START && !event.has_arguments() => {
                let thread_site = EventKind::User(event).thread_site(self.runtime, notification);
                self.regions.begin(
                    Some(tag.into()),
                    thread_site.filter(ThreadSite::is_wanted),
                    |_, _| (),
                );
            }
            _ => self.notify_any(tag, kind, notification),
        }
    }

    #[inline(never)]
    fn notify_any(&mut self, tag: u32, kind: c_int, notification: &Notification<'_>) {
        if !self.has_agent || tag == 0 {
            return;
        }
        let event_kind = match self.user_events.find(tag) {
            Some(event) => EventKind::User(event),
            None => self.numbering.find(tag).map_or(EventKind::Unknown(tag), EventKind::Upc),
        };
        let (runtime, adapter, is_on) = (self.runtime, self.adapter, self.is_on);
        match kind {
            START | ATOMIC => {
                let thread_site =
                    if is_on { event_kind.thread_site(runtime, notification) } else { None };
                let thread_site = thread_site.filter(ThreadSite::is_wanted);
                let is_traced = thread_site.is_some_and(|own| own.site.is_traced());
                let describe =
                    |details: &mut Option<CallDetails>, fields: &mut Fields| match event_kind {
                        // SAFETY: see `Notification`.
                        EventKind::User(event) if is_traced => unsafe {
                            event.describe(notification.arguments, fields)
                        },
                        // SAFETY: see `Notification`.
                        EventKind::Upc(known) => unsafe {
                            arguments::read(
                                known,
                                notification.arguments.clone(),
                                adapter,
                                details.insert(CallDetails::default()),
                                fields,
                            )
                        },
                        _ => {}
                    };
                if kind == START {
                    self.regions.begin(Some(tag.into()), thread_site, describe);
                } else if let Some(thread_site) = thread_site {
                    let mut details = None;
                    self.fields.clear();
                    describe(&mut details, &mut self.fields);
                    thread_site.instant(&details.unwrap_or_default(), &self.fields);
                }
            }
            // Nothing makes a user event's end pass what its description names, so that is not read.
            END => self.regions.end(tag.into(), is_on, |fields| {
                if let EventKind::Upc(known) = event_kind {
                    // SAFETY: see `Notification`.
                    unsafe {
                        arguments::read_result(known.event, notification.arguments.clone(), fields)
                    }
                }
            }),
            _ => return,
        }
        if let EventKind::Upc(known) = event_kind
            && known.event.barrier_phase != BarrierPhase::None
            && self.ends_steps
        {
            self.track_barrier(known, kind, notification);
        }
    }

    /// Ends a step at a barrier. It does so even while collection is off, or the ranks would number
    /// their steps differently.
    fn track_barrier(&mut self, known: KnownEvent, kind: c_int, notification: &Notification<'_>) {
        let now = Clock::of_this_node().ticks();
        if kind != END {
            self.arrival.get_or_insert(now);
        }
        if kind != START
            && known.event.barrier_phase != BarrierPhase::Notify
            && let Some(arrival) = self.arrival.take()
            && let Some(ThreadSite { writer, site }) =
                EventKind::Upc(known).thread_site(self.runtime, notification)
        {
            self.barriers += 1;
            let id = hash::mix(hash::text("upc_barrier"), self.barriers);
            writer.end_step(StepEnd::Collective { site, id, arrival }, now);
        }
    }
}

impl EventKind<'_> {
    /// Finds the event's site by the content of its strings, since a caller may reuse one buffer for
    /// many.
    #[inline(always)]
    fn thread_site(self, runtime: Runtime, notification: &Notification<'_>) -> Option<ThreadSite> {
        let function = match self {
            Self::Upc(known) if matches!(known.event.arguments, [Argument::Name]) => {
                // SAFETY: see `Notification`; this event's argument is a string or null.
                Some(unsafe { bytes(notification.arguments.clone().word() as *const c_char) })
            }
            _ => None,
        };
        // SAFETY: see `Notification`.
        let file = unsafe { bytes(notification.file) };
        let what = match self {
            Self::User(event) => event.key,
            Self::Upc(known) => {
                std::ptr::from_ref(known.event) as u64 ^ function.map_or(0, hash::bytes)
            }
            Self::Unknown(tag) => tag.into(),
        };
        let position = u64::from(notification.line as u32) << 8 | runtime as u64;
        let key = hash::mix(what, position) ^ hash::bytes(file);
        ThreadSite::find(key, || {
            SiteDescription::new(
                self.operation(runtime, function),
                place(file, notification.line),
                Level::Terse,
            )
        })
    }

    #[cold]
    fn operation(self, runtime: Runtime, function: Option<&[u8]>) -> Operation {
        let (name, category, class) = match self {
            Self::User(event) => (event.name.clone(), Category::User, "GASP_UPC_USEREVT".into()),
            Self::Upc(KnownEvent { event, category }) => {
                let function = function.map(|name| text(name).unwrap_or_else(|| UNNAMED.into()));
                (function.unwrap_or_else(|| event.name()), category, event.class.into())
            }
            Self::Unknown(tag) => {
                (format!("gasp_event_{tag}"), Category::Internal, tag.to_string())
            }
        };
        Operation { name, runtime, category, class: Some(class) }
    }
}
