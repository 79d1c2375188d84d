//! What a rank has done with its time, its cores and its memory, and how it has ended.

use super::Site;
use crate::agent::time::Nanos;
use crate::model::TimeClass;
use serde::{Deserialize, Serialize};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Usage {
    pub seconds: ClassSeconds,
    pub workers: Workers,
    /// In bytes a second. Zero unless the growth is steady.
    pub memory_growth: f64,
    /// What the job may still take on this node. It is known only while the memory grows.
    pub memory_left: Option<u64>,
    /// The rank's share of what a scheduler has given the job.
    pub allocated_cores: Option<f64>,
    /// How many processes the launcher has started, if MPI takes each for a world of its own.
    pub launched_alone: Option<u32>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ClassSeconds([f64; TimeClass::ALL.len()]);

/// The threads that compute beside the one that drives the steps.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Workers {
    pub count: u64,
    /// Their time on a core outside the runtime, and their time waiting for a core.
    pub seconds: f64,
    pub cpu_wait_seconds: f64,
    pub is_openmp: bool,
}

/// An end without `MPI_Finalize`, or without a normal exit where there is no MPI.
#[derive(Clone)]
pub struct Death {
    /// Of the ranks of one node, the one that ended first has the earliest time.
    pub time: Nanos,
    pub exit: Exit,
    pub last_call: Option<Arc<Site>>,
    pub is_in_call: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    #[default]
    Unknown,
    Code(i32),
    Signal(i32),
}

impl Index<TimeClass> for ClassSeconds {
    type Output = f64;

    fn index(&self, class: TimeClass) -> &f64 {
        &self.0[class as usize]
    }
}

impl IndexMut<TimeClass> for ClassSeconds {
    fn index_mut(&mut self, class: TimeClass) -> &mut f64 {
        &mut self.0[class as usize]
    }
}

impl ClassSeconds {
    pub const OUTSIDE: [TimeClass; 5] = {
        use TimeClass::{Blocked, Code, CpuWait, Files, Unknown};
        [Code, CpuWait, Files, Blocked, Unknown]
    };
    pub const INSIDE: [TimeClass; 2] = [TimeClass::Runtime, TimeClass::RuntimeCpuWait];

    pub fn sum(&self, classes: &[TimeClass]) -> f64 {
        classes.iter().map(|class| self[*class]).sum()
    }

    /// The time between start-up and shut-down.
    pub fn work(&self) -> f64 {
        self.sum(&Self::OUTSIDE) + self.sum(&Self::INSIDE)
    }
}

impl Usage {
    /// Adds the figures of a later process of the same rank, or of another rank for a node's sum.
    pub fn add(&mut self, later: &Self) {
        TimeClass::ALL.iter().for_each(|class| self.seconds[*class] += later.seconds[*class]);
        self.workers = Workers {
            count: self.workers.count.max(later.workers.count),
            seconds: self.workers.seconds + later.workers.seconds,
            cpu_wait_seconds: self.workers.cpu_wait_seconds + later.workers.cpu_wait_seconds,
            is_openmp: self.workers.is_openmp || later.workers.is_openmp,
        };
        (self.memory_growth, self.memory_left) = (later.memory_growth, later.memory_left);
        self.allocated_cores = later.allocated_cores.or(self.allocated_cores);
        self.launched_alone = self.launched_alone.max(later.launched_alone);
    }
}
