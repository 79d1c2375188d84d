//! Looks source lines up on a thread of its own, because debug information may be large, or lie on a
//! file system that hangs.

use crate::model::{Module, attributes::Location, say};
use crate::symbols::{DebugInfo, Origin};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

/// The modules whose debug information stays loaded.
const OPEN_MODULES: usize = 16;
const QUEUED_REQUESTS: usize = 4096;
/// The answers are forgotten beyond this many, as in a run that rebuilds its program for each launch.
const REMEMBERED_ANSWERS: usize = 1 << 15;

/// A return address within a module.
pub type Code = (Module, u64);

pub struct Symbolizer {
    /// Each request has the folder in `/proc` of a process that has the module loaded.
    requests: SyncSender<(Code, Option<u32>)>,
    replies: Receiver<(Code, Location)>,
    answers: FxHashMap<Code, Location>,
    asked: FxHashSet<Code>,
}

impl Symbolizer {
    pub fn start() -> Self {
        let (requests, inbox) = mpsc::sync_channel(QUEUED_REQUESTS);
        let (outbox, replies) = mpsc::channel();
        let mut modules = OpenModules::default();
        let serve = move || {
            inbox.iter().try_for_each(|(code, process): (Code, _)| {
                let location = modules.locate(&code, process);
                outbox.send((code, location))
            })
        };
        // Without the thread no request is taken, and calls have no lines.
        let _ = std::thread::Builder::new().spawn(serve);
        Self { requests, replies, answers: FxHashMap::default(), asked: FxHashSet::default() }
    }

    /// `None` until the answer has come.
    pub fn locate(&mut self, code: &Code, process: Option<u32>) -> Option<&Location> {
        let is_new = !self.answers.contains_key(code) && !self.asked.contains(code);
        if is_new && self.requests.try_send((code.clone(), process)).is_ok() {
            self.asked.insert(code.clone());
        }
        self.answers.get(code)
    }

    pub fn is_busy(&self) -> bool {
        !self.asked.is_empty()
    }

    /// Takes the answers in, for as long as the next one comes within `timeout`. Says whether any came.
    pub fn collect(&mut self, timeout: Duration) -> bool {
        if self.answers.len() > REMEMBERED_ANSWERS {
            self.answers.clear();
        }
        let asked = self.asked.len();
        while self.is_busy()
            && let Ok((code, location)) = self.replies.recv_timeout(timeout)
        {
            self.asked.remove(&code);
            self.answers.insert(code, location);
        }
        self.asked.len() < asked
    }
}

#[derive(Default)]
struct OpenModules {
    /// The one that was opened last comes last.
    open: VecDeque<(Module, DebugInfo)>,
    /// The files that could not be found, which the user has been told.
    reported: FxHashSet<std::path::PathBuf>,
}

impl OpenModules {
    /// Where neither a line nor a symbol is known, the function is `library+0x1a2b`.
    fn locate(&mut self, code: &Code, process: Option<u32>) -> Location {
        let (location, (module, address)) = (self.look_up(code, process), code);
        let file = module.path.file_name().unwrap_or_default().display();
        let is_unknown = location.file.is_none() && location.function.is_none();
        Location {
            function: is_unknown.then(|| format!("{file}+{address:#x}")).or(location.function),
            ..location
        }
    }

    fn look_up(&mut self, (module, address): &Code, process: Option<u32>) -> Location {
        if let Some((_, info)) = self.open.iter_mut().find(|(known, _)| known == module) {
            return caller_at(info, *address);
        }
        let Some(mut info) = DebugInfo::of(module, process) else {
            if self.reported.insert(module.path.clone()) {
                say(format_args!(
                    "calls from {} have no source lines: that file was replaced or removed after it was loaded, \
                     or lies in a container that has ended. Keep it in place while the job runs",
                    module.path.display()
                ));
            }
            return Location::default();
        };
        let location = caller_at(&mut info, *address);
        self.open.drain(..self.open.len().saturating_sub(OPEN_MODULES - 1));
        self.open.push_back((module.clone(), info));
        location
    }
}

/// Where functions were inlined at the address, it gives the innermost that is no part of a binding or
/// of a standard library.
fn caller_at(info: &mut DebugInfo, address: u64) -> Location {
    let is_caller = |frame: &Location| Origin::Program.of_function(frame) <= Origin::Library;
    info.frames(address).into_iter().find(is_caller).unwrap_or_default()
}
