//! Which settings each step of a world has. A change applies to the steps that no rank had begun.

use crate::agent::data::{SettingsBoundary, StepKey};
use crate::model::settings::Settings;
use std::{collections::VecDeque, sync::Arc};

const REMEMBERED_CHANGES: usize = 64;

pub struct SettingsHistory {
    oldest: Arc<Settings>,
    later: VecDeque<(SettingsBoundary, Arc<Settings>)>,
}

impl SettingsHistory {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { oldest: settings, later: VecDeque::new() }
    }

    pub fn push(&mut self, boundary: SettingsBoundary, settings: Arc<Settings>) {
        self.later.push_back((boundary, settings));
        if self.later.len() > REMEMBERED_CHANGES
            && let Some((_, settings)) = self.later.pop_front()
        {
            self.oldest = settings;
        }
    }

    /// The settings of this step, if all later steps have them too.
    pub fn settled_at(&self, key: StepKey) -> Option<&Arc<Settings>> {
        self.later.back().is_none_or(|(boundary, _)| boundary.precedes(key)).then(|| self.of(key))
    }

    pub fn of(&self, key: StepKey) -> &Arc<Settings> {
        let latest = self.later.iter().rfind(|(boundary, _)| boundary.precedes(key));
        latest.map_or(&self.oldest, |(_, settings)| settings)
    }
}
