//! The value types of the simple settings. Each parses what it displays.

use super::quantity;
use std::{fmt, str::FromStr, time::Duration};

/// Which steps become spans.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sample {
    All,
    Off,
    /// About this many steps a second, long ones more likely than short ones.
    Rate(f64),
    /// A share of the steps, strictly between 0 and 1.
    Ratio(f64),
}

/// How often each thread's stack is sampled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stacks {
    Auto,
    Off,
    /// Samples a second.
    Rate(f64),
}

/// How long a rank may make no progress before it is reported, if it ever is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StuckThreshold(pub Option<Duration>);

#[derive(Clone, Debug, PartialEq)]
pub enum OnStuck {
    Report,
    Abort,
    Command(String),
}

/// Where Jaeger's sampling strategies are polled, if they are.
#[derive(Clone, Debug, PartialEq)]
pub struct StrategySource(pub Option<String>);

impl Sample {
    pub const AUTO: Self = Self::Rate(5.0);

    /// Whether some steps are kept and others not.
    pub fn is_selective(self) -> bool {
        matches!(self, Self::Rate(_) | Self::Ratio(_))
    }
}

impl FromStr for Sample {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_ascii_lowercase();
        let rate = word.strip_suffix("/s").and_then(|number| number.trim().parse::<f64>().ok());
        match (word.as_str(), word.parse::<f64>(), rate) {
            ("all", ..) | (_, Ok(1.0), _) => Ok(Self::All),
            ("auto", ..) => Ok(Self::AUTO),
            ("off", ..) | (_, Ok(0.0), _) | (.., Some(0.0)) => Ok(Self::Off),
            (_, Ok(ratio), _) if ratio > 0.0 && ratio < 1.0 => Ok(Self::Ratio(ratio)),
            (.., Some(rate)) if rate > 0.0 && rate.is_finite() => Ok(Self::Rate(rate)),
            _ => Err(format!(
                "`{text}` is not a way to sample; use all, off, auto, a ratio from 0 to 1 such as 0.01, \
                 or steps a second such as 20/s"
            )),
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::All => out.write_str("all"),
            Self::Off => out.write_str("off"),
            Self::AUTO => out.write_str("auto"),
            Self::Rate(rate) => write!(out, "{rate}/s"),
            Self::Ratio(ratio) => ratio.fmt(out),
        }
    }
}

impl FromStr for Stacks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_ascii_lowercase();
        match (word.as_str(), word.trim_end_matches("/s").parse::<f64>()) {
            ("auto", _) => Ok(Self::Auto),
            ("off", _) | (_, Ok(0.0)) => Ok(Self::Off),
            (_, Ok(rate)) if (0.1..=1_000.0).contains(&rate) => Ok(Self::Rate(rate)),
            _ => Err(format!(
                "`{text}` is not a rate for stacks; use auto, off, or samples a second from 0.1 to 1000, such as 97"
            )),
        }
    }
}

impl fmt::Display for Stacks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::Off => out.write_str("off"),
            Self::Rate(rate) => rate.fmt(out),
        }
    }
}

impl FromStr for StuckThreshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        match quantity::duration(text).map_err(|error| format!("{error}, or `off`"))? {
            Duration::ZERO => {
                Err("with a time of 0, every call would count as stuck; write `off` to report none"
                    .into())
            }
            duration => Ok(Self(Some(duration))),
        }
    }
}

impl fmt::Display for StuckThreshold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.map_or("off".into(), quantity::show_duration))
    }
}

impl FromStr for OnStuck {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "" => Err("the command is empty; use report, abort, or a shell command".into()),
            "report" => Ok(Self::Report),
            "abort" => Ok(Self::Abort),
            _ => Ok(Self::Command(text.into())),
        }
    }
}

impl fmt::Display for OnStuck {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Report => "report",
            Self::Abort => "abort",
            Self::Command(command) => command,
        })
    }
}

impl FromStr for StrategySource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "off" => Ok(Self(None)),
            url if url.starts_with("http://") || url.starts_with("https://") => {
                Ok(Self(Some(url.into())))
            }
            _ => Err("it is not a URL; write it like http://jaeger:5778/sampling, or `off`".into()),
        }
    }
}

impl fmt::Display for StrategySource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0.as_deref().unwrap_or("off"))
    }
}
