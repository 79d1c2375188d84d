//! What a figure or a finding is drawn from.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// From metrics, which count every call.
    Exact,
    /// From metrics of which some are missing.
    Partial,
    /// From the steps that were kept as spans.
    Sampled,
    /// From samples of the ranks' stacks.
    Stacks,
}

impl Basis {
    pub fn label(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Partial => "partial",
            Self::Sampled => "from kept steps",
            Self::Stacks => "from stack samples",
        }
    }
}
