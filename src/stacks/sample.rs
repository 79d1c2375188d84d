//! One sample of one thread's stack.

use crate::model::attributes::{Location, short_function};
use crate::procfs::threads::ThreadState;
use crate::symbols::Origin;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A function, and the line that it is at.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    /// Qualified, and without arguments.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub origin: Origin,
}

#[derive(Clone)]
pub struct Sample {
    pub rank: u32,
    /// In nanoseconds since 1970.
    pub time: u64,
    /// `None` before and after the rank's work.
    pub step: Option<u64>,
    pub tag: Tag,
    /// Outermost first.
    pub frames: Vec<Arc<Frame>>,
    /// The time that the sample stands for.
    pub seconds: f64,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Tag {
    /// The thread is the one that stands for its rank.
    pub is_driver: bool,
    pub in_runtime: bool,
    pub state: ThreadState,
}

impl Tag {
    /// As attributes of an exported sample.
    pub fn labels(self) -> [(&'static str, &'static str); 3] {
        let state = match self.state {
            ThreadState::Runnable => "running",
            ThreadState::InFiles => "files",
            ThreadState::Asleep => "blocked",
        };
        [
            ("hpc.thread.role", if self.is_driver { "driver" } else { "worker" }),
            ("hpc.thread.state", state),
            ("hpc.thread.place", if self.in_runtime { "runtime" } else { "program" }),
        ]
    }
}

impl Frame {
    /// The first frame of a stack whose beginning could not be found.
    pub const TRUNCATED: &str = "[unknown callers]";
    /// It takes the place of rare stacks' inner frames, in a profile that has grown too large.
    pub const OTHER: &str = "[other]";

    pub fn new(Location { function, file, line }: Location, origin: Origin) -> Self {
        Self { function: short_function(&function.unwrap_or_default()), file, line, origin }
    }

    pub fn named(function: &str, origin: Origin) -> Arc<Self> {
        Arc::new(Self { function: function.into(), file: None, line: None, origin })
    }

    pub fn location(&self) -> Location {
        Location { file: self.file.clone(), line: self.line, function: Some(self.function.clone()) }
    }

    /// False for `library+0x1a2b`, in a file without symbols.
    pub fn has_name(&self) -> bool {
        !self.function.contains("+0x")
    }

    /// `mesh.c:212`
    pub fn place(&self) -> Option<String> {
        Location { function: None, ..self.location() }.short()
    }

    /// The position of the innermost frame that a user would look at: one of the program's own, or where
    /// the program is only a thin start for a library, one of that library's.
    pub fn own_position(stack: &[impl AsRef<Self>]) -> Option<usize> {
        // A binding that is linked into the program has inner functions without lines.
        let without_lines = stack.iter().rev().take_while(|it| it.as_ref().file.is_none()).count();
        let is_binding = |place: &usize| stack[*place].as_ref().origin == Origin::Binding;
        let end =
            (stack.len() - without_lines..stack.len()).find(is_binding).unwrap_or(stack.len());
        let last =
            |fits: &dyn Fn(&Self) -> bool| stack[..end].iter().rposition(|it| fits(it.as_ref()));
        let is_start = |frame: &Self| frame.function == "main" && frame.file.is_none();
        last(&|it| it.origin == Origin::Program && it.has_name() && !is_start(it))
            .or_else(|| last(&|it| it.origin == Origin::Library && it.has_name()))
            .or_else(|| last(&|it| it.origin <= Origin::Library))
    }

    /// The position of the frame through which the thread has entered the runtime.
    pub fn runtime_position(stack: &[impl AsRef<Self>]) -> Option<usize> {
        stack.iter().position(|frame| frame.as_ref().origin == Origin::Runtime)
    }
}

impl AsRef<Self> for Frame {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// `` `rebuild` (mesh.c:212) ``
impl std::fmt::Display for Frame {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "`{}`", self.function)?;
        self.place().map_or(Ok(()), |place| write!(out, " ({place})"))
    }
}
