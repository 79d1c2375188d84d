//! Which settings each step of a world has. A change applies to the steps that no rank had begun.

use crate::agent::step::StepKey;
use crate::model::settings::Settings;
use std::{collections::VecDeque, sync::Arc};

const REMEMBERED: usize = 64;

/// The latest step that was under way at a change, and the second of the wall clock.
#[derive(Clone, Copy)]
pub struct Cut {
    pub number: u64,
    pub second: u64,
}

impl Cut {
    pub fn precedes(self, step: StepKey) -> bool {
        step.number > self.number || step.part > self.second
    }
}

pub struct Eras {
    oldest: Arc<Settings>,
    later: VecDeque<(Cut, Arc<Settings>)>,
}

impl Eras {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { oldest: settings, later: VecDeque::new() }
    }

    pub fn begin(&mut self, cut: Cut, settings: Arc<Settings>) {
        self.later.push_back((cut, settings));
        if self.later.len() > REMEMBERED
            && let Some((_, settings)) = self.later.pop_front()
        {
            self.oldest = settings;
        }
    }

    pub fn of(&self, step: StepKey) -> &Arc<Settings> {
        let latest = self.later.iter().rfind(|(cut, _)| cut.precedes(step));
        latest.map_or(&self.oldest, |(_, settings)| settings)
    }
}
