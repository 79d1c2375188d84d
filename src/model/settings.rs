//! What is recorded and what is kept. Every way to change that ends in [`Settings::set`].

pub use super::choices::{OnStuck, Sample, StrategySource, StuckThreshold};
pub use super::vocabulary::{SeriesBy, WhenFull};
use super::{Level, Operation, mask::Mask, rules::Rules, say, variable};
use std::time::Duration;

/// A setting's names.
#[derive(Debug, PartialEq)]
pub struct Key {
    pub name: &'static str,
    variable: &'static str,
    /// It may change while the job runs.
    pub is_live: bool,
}

macro_rules! settings {
    ($($field:ident: $type:ty = $default:expr, $name:literal, $variable:literal, $live:literal;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(pub $field: $type,)*
        }

        const KEYS: &[Key] = &[$(Key { name: $name, variable: $variable, is_live: $live },)*];

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl Settings {
            pub fn get(&self, key: &Key) -> String {
                match key.name {
                    $($name => self.$field.to_string(),)*
                    _ => String::new(),
                }
            }

            /// A bad value changes nothing.
            pub fn set(&mut self, key: &Key, value: &str) -> Result<(), String> {
                match key.name {
                    $($name => self.$field = value.parse()?,)*
                    _ => {}
                }
                Ok(())
            }
        }
    };
}

settings! {
    sample: Sample = Sample::All, "sample", "RANKSPAN_SAMPLE", true;
    mask: Mask = Mask::all(), "mask", "RANKSPAN_MASK", true;
    stats_mask: Mask = Mask::all(), "stats-mask", "RANKSPAN_STATS_MASK", true;
    level: Level = Level::Typical, "level", "RANKSPAN_LEVEL", true;
    rules: Rules = Rules::all(), "rule", "RANKSPAN_RULE", true;
    stuck_after: StuckThreshold = StuckThreshold(Some(Duration::from_secs(300))), "stuck-after", "RANKSPAN_STUCK_AFTER", true;
    on_stuck: OnStuck = OnStuck::Report, "on-stuck", "RANKSPAN_ON_STUCK", false;
    when_full: WhenFull = WhenFull::Overwrite, "when-full", "RANKSPAN_WHEN_FULL", false;
    series: SeriesBy = SeriesBy::Auto, "series", "RANKSPAN_SERIES", false;
    strategies: StrategySource = StrategySource(None), "sampling-endpoint", "RANKSPAN_SAMPLING_ENDPOINT", false;
}

/// The part of the settings that says which calls a rank writes to its ring.
#[derive(Clone, Debug, PartialEq)]
pub struct Detail {
    pub is_on: bool,
    pub level: Level,
    pub mask: Mask,
}

impl Detail {
    pub fn admits(&self, operation: &Operation, level: Level) -> bool {
        self.is_on && level <= self.level && self.mask.admits(operation)
    }
}

impl Key {
    pub fn live() -> impl Iterator<Item = &'static Self> {
        KEYS.iter().filter(|key| key.is_live)
    }

    /// The key of a setting that may change while the job runs.
    pub fn of_live(name: &str) -> Result<&'static Self, String> {
        let plain = name.trim().to_ascii_lowercase().replace('_', "-");
        Self::live().find(|key| key.name == plain).ok_or_else(|| {
            let names = Vec::from_iter(Self::live().map(|key| key.name)).join(", ");
            format!("`{name}` is nothing that can change while a job runs; use one of {names}")
        })
    }
}

impl Settings {
    /// The settings of a traced process. A bad value must not stop a job, so it gets a warning.
    pub fn from_environment() -> Self {
        let mut settings = Self::default();
        for key in KEYS {
            if let Some(Err(error)) = variable(key.variable).map(|text| settings.set(key, &text)) {
                say(format_args!("ignoring {}: {error}", key.variable));
            }
        }
        settings
    }

    /// The variables that give a child process these settings.
    pub fn to_environment(&self) -> impl Iterator<Item = (&'static str, String)> {
        KEYS.iter().map(|key| (key.variable, self.get(key)))
    }

    /// The live ones, as telemetry names them.
    pub fn to_attributes(&self) -> Vec<(String, String)> {
        let name = |key: &Key| format!("rankspan.{}", key.name.replace('-', "_"));
        Key::live().map(|key| (name(key), self.get(key))).collect()
    }

    pub fn detail(&self) -> Detail {
        Detail { is_on: self.sample != Sample::Off, level: self.level, mask: self.mask.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_reads_back_and_a_bad_value_changes_nothing() {
        let values = "20/s|put|-lock|verbose|ranks=1|90s|echo stuck|wait|node|http://jaeger:5778";
        let mut settings = Settings::default();
        for (key, value) in KEYS.iter().zip(values.split('|')) {
            let default = settings.get(key);
            assert!(settings.set(key, " ").is_err() && settings.set(key, &default).is_ok());
            assert_eq!(settings.get(key), default);
            settings.set(key, value).unwrap();
            assert_eq!(settings.get(key), value);
        }
    }
}
