//! The settings that say what is recorded and kept. A new setting is one entry in the table here.
//!
//! Options, variables, `rankspan.toml` and `ctl set` all end in [`Settings::set`].

pub use super::choices::{OnStuck, Sample, Stacks, StrategySource, StuckThreshold};
pub use super::vocabulary::{SeriesBy, WhenFull};
use super::{Level, Operation, mask::Mask, rules::Rules, say, variable};
use std::time::Duration;

/// The description of one setting. Its option, variable, key in the file and attribute follow from it.
#[derive(Debug, PartialEq)]
pub struct Key {
    pub name: &'static str,
    /// What the help calls its value.
    pub value_name: &'static str,
    pub help: &'static str,
    pub group: Group,
    /// Whether it may change while the job runs. Telemetry reports those that may.
    pub is_live: bool,
}

/// Which commands take a setting, and under which heading their help lists it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    /// It applies to recorded traces as well as to jobs.
    Selection,
    Job,
    Stuck,
}

/// An entry's doc comment is its help. Its type parses and displays its values.
macro_rules! settings {
    ($(#[doc = $help:literal] $field:ident: $type:ty = $default:expr,
        $name:literal $value_name:literal, $group:ident, live: $live:literal;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(pub $field: $type,)*
        }

        pub const KEYS: &[Key] = &[$(Key {
            name: $name,
            value_name: $value_name,
            help: $help.trim_ascii(),
            group: Group::$group,
            is_live: $live,
        },)*];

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
    /// Which steps are kept with all of their calls: all, off, auto, a ratio such as 0.01, or a rate such as 20/s. Counts and times are exact in any case [default: auto for run, all for import]
    sample: Sample = Sample::All, "sample" "STEPS", Selection, live: true;
    /// Which operations are kept in those steps, such as put,get or all,-lock or gasnet:GPB
    mask: Mask = Mask::all(), "mask" "LIST", Selection, live: true;
    /// Which operations are counted
    stats_mask: Mask = Mask::all(), "stats-mask" "LIST", Selection, live: true;
    /// Detail of spans: terse, typical or verbose
    level: Level = Level::Typical, "level" "LEVEL", Selection, live: true;
    /// Keep only the calls that meet these conditions, such as 'ranks=17; min-duration=1ms'
    rules: Rules = Rules::all(), "rule" "RULES", Selection, live: true;
    /// Send each rank's metrics (rank), or only the sum for each node (node) [default: rank up to 256 ranks]
    series: SeriesBy = SeriesBy::Auto, "series" "WHOSE", Selection, live: false;
    /// Stack samples a second for each thread: auto, off, or a rate such as 97
    stacks: Stacks = Stacks::Auto, "stacks" "RATE", Job, live: true;
    /// Poll this for Jaeger's sampling strategies, such as http://jaeger:5778/sampling
    strategies: StrategySource = StrategySource(None), "sampling-endpoint" "URL", Job, live: false;
    /// What a rank does when its buffer is full: overwrite its oldest calls, or wait until they have been read
    when_full: WhenFull = WhenFull::Overwrite, "when-full" "WHAT", Job, live: false;
    /// Report a rank that makes no progress for this long, such as 30s, or never with `off`
    stuck_after: StuckThreshold = StuckThreshold(Some(Duration::from_secs(300))),
        "stuck-after" "DURATION", Stuck, live: true;
    /// What to do about stuck ranks: report them, abort the job, or run this shell command
    on_stuck: OnStuck = OnStuck::Report, "on-stuck" "ACTION", Stuck, live: false;
}

/// The environment variable that stands for a command-line option.
pub fn variable_name(option: &str) -> String {
    format!("RANKSPAN_{}", option.to_uppercase().replace('-', "_"))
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

    /// The names of the live settings, as a list for a message.
    pub fn live_names() -> String {
        Vec::from_iter(Self::live().map(|key| key.name)).join(", ")
    }

    /// The key of a setting that may change while the job runs.
    pub fn of_live(name: &str) -> Result<&'static Self, String> {
        let plain = name.trim().to_ascii_lowercase().replace('_', "-");
        Self::live().find(|key| key.name == plain).ok_or_else(|| {
            let names = Self::live_names();
            format!(
                "`{name}` is not a setting that can change while a job runs; use one of {names}"
            )
        })
    }
}

impl Settings {
    /// The settings of a traced process. A bad value must not stop a job, so it gets a warning.
    pub fn from_environment() -> Self {
        let mut settings = Self::default();
        for key in KEYS {
            if let Some(Err(error)) =
                variable(&variable_name(key.name)).map(|text| settings.set(key, &text))
            {
                say(format_args!("ignoring {}: {error}", variable_name(key.name)));
            }
        }
        settings
    }

    /// The variables that give a child process these settings.
    pub fn to_environment(&self) -> impl Iterator<Item = (String, String)> {
        KEYS.iter().map(|key| (variable_name(key.name), self.get(key)))
    }

    /// The live settings as attributes.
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
        let values =
            "20/s|put|-lock|verbose|ranks=1|node|97|http://jaeger:5778|wait|90s|echo stuck";
        assert_eq!(values.split('|').count(), KEYS.len());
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
