//! OpenTelemetry's signals, and a table with one value for each.

use crate::model::variable;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Traces,
    Metrics,
    Profiles,
    Logs,
}

#[derive(Clone, Default)]
pub struct PerSignal<T>([T; Signal::ALL.len()]);

impl Signal {
    /// In the order of declaration, which [`PerSignal`] relies on.
    pub const ALL: &[Self] = &[Self::Traces, Self::Metrics, Self::Profiles, Self::Logs];
    /// The signals that the folder keeps as requests.
    pub const STORED: &[Self] = &[Self::Traces, Self::Metrics];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied()
    }

    pub fn is_stored(self) -> bool {
        Self::STORED.contains(&self)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Metrics => "metrics",
            Self::Profiles => "profiles",
            Self::Logs => "logs",
        }
    }

    /// The name of the standard variable that is in force: the signal's own, else the general one.
    pub(super) fn variable_name(self, setting: &str) -> String {
        let own = format!("OTEL_EXPORTER_OTLP_{}_{setting}", self.name().to_uppercase());
        if variable(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{setting}") }
    }

    /// The plural noun for the items in this signal's requests.
    pub fn items(self) -> &'static str {
        match self {
            Self::Traces => "spans",
            Self::Metrics => "metric points",
            Self::Profiles => "stacks",
            Self::Logs => "findings",
        }
    }

    /// False when the standard variables switch the signal off.
    pub fn is_enabled(self) -> bool {
        let is = |name: &str, value: &str| {
            variable(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
        };
        !is("OTEL_SDK_DISABLED", "true")
            && !is(&format!("OTEL_{}_EXPORTER", self.name().to_uppercase()), "none")
    }
}

impl<T> PerSignal<T> {
    pub fn from_fn(mut value: impl FnMut(Signal) -> T) -> Self {
        Self(std::array::from_fn(|index| value(Signal::ALL[index])))
    }

    pub fn try_from_fn<E>(mut value: impl FnMut(Signal) -> Result<T, E>) -> Result<Self, E>
    where
        T: Default,
    {
        let mut table = Self::default();
        for signal in Signal::all() {
            table[signal] = value(signal)?;
        }
        Ok(table)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Signal, &T)> {
        Signal::all().zip(&self.0)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Index<Signal> for PerSignal<T> {
    type Output = T;

    fn index(&self, signal: Signal) -> &T {
        &self.0[signal as usize]
    }
}

impl<T> IndexMut<Signal> for PerSignal<T> {
    fn index_mut(&mut self, signal: Signal) -> &mut T {
        &mut self.0[signal as usize]
    }
}
