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
use crate::regions::{Facts, Origin, Regions, UNNAMED, place};
use adapter::Adapter;
use events::{Argument, Meeting};
use numbering::{Known, Numbering};
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicU32, Ordering};
use user::{UserEvent, UserEvents};
use variadic::List;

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
struct Notice<'a> {
    file: *const c_char,
    line: c_int,
    arguments: &'a List,
}

#[derive(Clone, Copy)]
enum Meaning<'a> {
    User(&'a UserEvent),
    Upc(Known),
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
            adapter
                .map_or_else(local::writer_in_place, |known| local::become_rank(known.membership));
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

    /// A program's own regions are the cheapest events and the most frequent, and take a short way.
    #[inline(always)]
    fn notify(&mut self, tag: u32, kind: c_int, notice: &Notice<'_>) {
        match self.user_events.find(tag).filter(|_| self.has_agent && self.is_on) {
            Some(_) if kind == END => self.regions.end(tag.into(), true, |_| ()),
            Some(event) if kind == START && !event.has_arguments() => {
                let origin = Meaning::User(event).origin(self.runtime, notice);
                self.regions.begin(Some(tag.into()), origin.filter(Origin::is_wanted), |_, _| ());
            }
            _ => self.notify_any(tag, kind, notice),
        }
    }

    #[inline(never)]
    fn notify_any(&mut self, tag: u32, kind: c_int, notice: &Notice<'_>) {
        if !self.has_agent || tag == 0 {
            return;
        }
        let meaning = match self.user_events.find(tag) {
            Some(event) => Meaning::User(event),
            None => self.numbering.find(tag).map_or(Meaning::Unknown(tag), Meaning::Upc),
        };
        let (runtime, adapter, is_on) = (self.runtime, self.adapter, self.is_on);
        match kind {
            START | ATOMIC => {
                let origin = if is_on { meaning.origin(runtime, notice) } else { None };
                let origin = origin.filter(Origin::is_wanted);
                let describe = |facts: &mut Option<Facts>, fields: &mut Fields| match meaning {
                    // SAFETY: see `Notice`.
                    Meaning::User(event) if origin.is_some_and(|own| own.site.is_traced()) => unsafe {
                        event.describe(notice.arguments, fields)
                    },
                    // SAFETY: see `Notice`.
                    Meaning::Upc(known) => unsafe {
                        arguments::read(
                            known,
                            notice.arguments.clone(),
                            adapter,
                            facts.insert(Facts::default()),
                            fields,
                        )
                    },
                    _ => {}
                };
                if kind == START {
                    self.regions.begin(Some(tag.into()), origin, describe);
                } else if let Some(origin) = origin {
                    let mut facts = None;
                    self.fields.clear();
                    describe(&mut facts, &mut self.fields);
                    origin.instant(&facts.unwrap_or_default(), &self.fields);
                }
            }
            // Nothing makes a user event's end pass what its description names, so that is not read.
            END => self.regions.end(tag.into(), is_on, |fields| {
                if let Meaning::Upc(known) = meaning {
                    // SAFETY: see `Notice`.
                    unsafe { arguments::read_result(known.event, notice.arguments.clone(), fields) }
                }
            }),
            _ => return,
        }
        if let Meaning::Upc(known) = meaning
            && known.event.meeting != Meeting::None
            && self.ends_steps
        {
            self.meet(known, kind, notice);
        }
    }

    /// Barriers end steps even while collection is off, or the ranks would fall out of step.
    fn meet(&mut self, known: Known, kind: c_int, notice: &Notice<'_>) {
        let now = Clock::of_this_node().ticks();
        if kind != END {
            self.arrival.get_or_insert(now);
        }
        if kind != START
            && known.event.meeting != Meeting::Notify
            && let Some(arrival) = self.arrival.take()
            && let Some(Origin { writer, site }) = Meaning::Upc(known).origin(self.runtime, notice)
        {
            self.barriers += 1;
            let id = hash::mix(hash::text("upc_barrier"), self.barriers);
            writer.end_step(StepEnd::Collective { site, id, arrival }, now);
        }
    }
}

impl Meaning<'_> {
    /// Keyed by what the strings hold, since a caller may use one buffer for many.
    #[inline(always)]
    fn origin(self, runtime: Runtime, notice: &Notice<'_>) -> Option<Origin> {
        let function = match self {
            Self::Upc(known) if matches!(known.event.arguments, [Argument::Name]) => {
                // SAFETY: see `Notice`; this event's argument is a string or null.
                Some(unsafe { bytes(notice.arguments.clone().word() as *const c_char) })
            }
            _ => None,
        };
        // SAFETY: see `Notice`.
        let file = unsafe { bytes(notice.file) };
        let what = match self {
            Self::User(event) => event.key,
            Self::Upc(known) => {
                std::ptr::from_ref(known.event) as u64 ^ function.map_or(0, hash::bytes)
            }
            Self::Unknown(tag) => tag.into(),
        };
        let position = u64::from(notice.line as u32) << 8 | runtime as u64;
        let key = hash::mix(what, position) ^ hash::bytes(file);
        Origin::find(key, || {
            SiteDescription::new(
                self.operation(runtime, function),
                place(file, notice.line),
                Level::Terse,
            )
        })
    }

    #[cold]
    fn operation(self, runtime: Runtime, function: Option<&[u8]>) -> Operation {
        let (name, category, class) = match self {
            Self::User(event) => (event.name.clone(), Category::User, "GASP_UPC_USEREVT".into()),
            Self::Upc(Known { event, category }) => {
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
