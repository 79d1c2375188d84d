//! What is recorded and what is kept.

use super::{Level, mask::Mask, say, variable};
use std::{fmt, str::FromStr};

/// Which steps become spans.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sample {
    All,
    Off,
    /// A few steps a second, long ones more likely than short ones.
    Auto,
    /// A share of the steps, strictly between 0 and 1.
    Ratio(f64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub sample: Sample,
    pub mask: Mask,
    pub stats_mask: Mask,
    pub level: Level,
}

const VARIABLES: [&str; 4] =
    ["RANKSPAN_SAMPLE", "RANKSPAN_MASK", "RANKSPAN_STATS_MASK", "RANKSPAN_LEVEL"];

impl Default for Settings {
    fn default() -> Self {
        Self {
            sample: Sample::All,
            mask: Mask::all(),
            stats_mask: Mask::all(),
            level: Level::Typical,
        }
    }
}

impl Settings {
    /// The settings of a traced process. A bad value must not stop a job, so it gets a warning.
    pub fn from_environment() -> Self {
        fn read<T: FromStr<Err = String>>(name: &str, default: T) -> T {
            match variable(name).map(|text| text.parse()) {
                Some(Ok(value)) => value,
                Some(Err(error)) => {
                    say(format_args!("ignoring {name}: {error}"));
                    default
                }
                None => default,
            }
        }
        let [sample, mask, stats_mask, level] = VARIABLES;
        let default = Self::default();
        Self {
            sample: read(sample, default.sample),
            mask: read(mask, default.mask),
            stats_mask: read(stats_mask, default.stats_mask),
            level: read(level, default.level),
        }
    }

    /// The variables that give a child process these settings.
    pub fn to_environment(&self) -> impl Iterator<Item = (&'static str, String)> {
        let values = [
            self.sample.to_string(),
            self.mask.to_string(),
            self.stats_mask.to_string(),
            self.level.name().into(),
        ];
        VARIABLES.into_iter().zip(values)
    }
}

impl FromStr for Sample {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_ascii_lowercase();
        match (word.as_str(), word.parse::<f64>()) {
            ("all", _) | (_, Ok(1.0)) => Ok(Self::All),
            ("auto", _) => Ok(Self::Auto),
            ("off", _) | (_, Ok(0.0)) => Ok(Self::Off),
            (_, Ok(ratio)) if ratio > 0.0 && ratio < 1.0 => Ok(Self::Ratio(ratio)),
            _ => Err(format!(
                "`{text}` is no way to sample; use all, off, auto, or a ratio from 0 to 1 such as 0.01"
            )),
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => out.write_str("all"),
            Self::Auto => out.write_str("auto"),
            Self::Off => out.write_str("off"),
            Self::Ratio(ratio) => ratio.fmt(out),
        }
    }
}
