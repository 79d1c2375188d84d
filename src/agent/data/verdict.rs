//! What the analysis of the whole job has found, as far as it is exported.

#[derive(Clone, Default)]
pub struct Verdict {
    /// The most important comes first.
    pub findings: Vec<Finding>,
    pub core_time: Option<CoreTime>,
}

#[derive(Clone)]
pub struct Finding {
    pub kind: &'static str,
    pub text: String,
    /// Given if a single rank causes it.
    pub rank: Option<u32>,
    pub function: Option<String>,
    pub gain_seconds: f64,
}

/// The job's cores times its length, and the part of that which did not compute.
#[derive(Clone, Copy)]
pub struct CoreTime {
    pub seconds: f64,
    pub wasted_seconds: f64,
}
