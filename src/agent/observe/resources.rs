//! Keeps the kernel's latest figures of a process, since they are gone once it has ended.

use crate::agent::time::Nanos;
use crate::procfs::resources::{self, Resources};
use std::collections::BTreeSet;
use std::time::Duration;

/// The figures are read an eighth of the process's age apart, so that little of a short job is missed.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_LIBRARY_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct ResourceObserver {
    first_look: Option<Nanos>,
    due: Nanos,
    libraries_due: Nanos,
    latest: Option<Resources>,
    libraries: BTreeSet<&'static str>,
}

impl ResourceObserver {
    pub fn look_if_due(&mut self, in_proc: u32, now: Nanos) {
        if now < self.due {
            return;
        }
        let age = now.since(*self.first_look.get_or_insert(now));
        self.due = now + (age / 8).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        self.latest = Resources::of(in_proc).or(self.latest.take());
        if now >= self.libraries_due {
            self.libraries_due = now + age.min(LONGEST_LIBRARY_INTERVAL);
            self.libraries.extend(resources::untraced_libraries(in_proc));
        }
    }

    pub fn resources(&self) -> Option<Resources> {
        Some(Resources { untraced_libraries: self.libraries.clone(), ..self.latest.clone()? })
    }
}
