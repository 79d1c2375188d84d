//! Reads the stacks of a Python interpreter's threads while it runs.

use super::sample::Frame;
use crate::model::attributes::Location;
use crate::symbols::Origin;
use py_spy::{Config, PythonSpy, config::LockingStrategy};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub struct Interpreter(Box<PythonSpy>);

pub struct PythonThread {
    /// Python tells it from version 3.11 on.
    pub id: Option<u32>,
    pub is_running: bool,
    /// Outermost first.
    pub frames: Vec<Arc<Frame>>,
}

/// The interpreter's memory changes while it is read, so anything may be found there.
fn attempt<T>(read: impl FnOnce() -> anyhow::Result<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(read)).ok()?.ok()
}

impl Interpreter {
    pub fn of(process: u32) -> Option<Self> {
        let config = Config {
            blocking: LockingStrategy::NonBlocking,
            collect_thread_names: false,
            full_filenames: true,
            ..Config::default()
        };
        attempt(|| PythonSpy::new(process as i32, &config)).map(|spy| Self(Box::new(spy)))
    }

    /// The main thread comes last.
    pub fn threads(&mut self) -> Vec<PythonThread> {
        let frame = |found: py_spy::Frame| {
            let line = u32::try_from(found.line).ok().filter(|line| *line > 0);
            let location = Location { file: Some(found.filename), line, function: None };
            let origin = Origin::Program.of_function(&location);
            Arc::new(Frame { function: found.name, file: location.file, line, origin })
        };
        let thread = |found: py_spy::StackTrace| PythonThread {
            id: found.os_thread_id.map(|id| id as u32),
            is_running: found.active,
            frames: found.frames.into_iter().rev().map(frame).collect(),
        };
        attempt(|| self.0.get_stack_traces()).into_iter().flatten().map(thread).collect()
    }
}
