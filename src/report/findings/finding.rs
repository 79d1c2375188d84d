//! One thing that a person should know about a run.

use crate::model::attributes::{Location, short_function};
use crate::report::basis::Basis;
use crate::report::numbers::share;
use crate::report::site::Site;
use crate::report::stacks::Departure;
use crate::report::words::{percent, seconds};
use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct Finding {
    /// Names the sort of finding for programs, and never changes.
    pub kind: &'static str,
    pub basis: Basis,
    pub text: String,
    pub evidence: Vec<String>,
    /// The ranks that cause it. Empty if it is the whole job's.
    pub ranks: Vec<u32>,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The wall time that the run would save if the cause were gone.
    pub gain_seconds: Option<f64>,
    pub advice: Option<String>,
    #[serde(skip)]
    pub topic: Topic,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Job,
    /// What the data lacks.
    Data,
    /// It is only in the JSON.
    Unshown,
}

impl Finding {
    pub(super) fn new(kind: &'static str, basis: Basis, text: String) -> Self {
        let (evidence, ranks, function, file, line, gain_seconds, advice) = Default::default();
        Self {
            kind,
            basis,
            text,
            evidence,
            ranks,
            function,
            file,
            line,
            gain_seconds,
            advice,
            topic: Topic::Job,
        }
    }

    pub(super) fn because<T: Into<String>>(
        mut self,
        evidence: impl IntoIterator<Item = T>,
    ) -> Self {
        self.evidence.extend(evidence.into_iter().map(Into::into));
        self
    }

    pub(super) fn on(mut self, ranks: impl IntoIterator<Item = u32>) -> Self {
        self.ranks.extend(ranks);
        self.ranks.sort_unstable();
        self.ranks.dedup();
        self
    }

    pub(super) fn at<'a>(self, site: impl Into<Option<&'a Site>>) -> Self {
        self.at_location(site.into().map(|site| &site.location))
    }

    /// Names the function that the stack samples show, in a sentence of its own.
    pub(super) fn in_function(mut self, place: Option<&Departure>) -> Self {
        self.text.extend(place.map(|place| format!(" The stacks show {}.", place.phrase())));
        self.at_departure(place)
    }

    pub(super) fn at_departure(self, place: Option<&Departure>) -> Self {
        self.because(place.and_then(Departure::detail))
            .at_location(place.map(Departure::location).as_ref())
    }

    pub(super) fn at_location(self, location: Option<&Location>) -> Self {
        let Some(location) = location else { return self };
        let function = location.function.as_deref().map(short_function);
        Self { function, file: location.file.clone(), line: location.line, ..self }
    }

    pub(super) fn saves(self, seconds: f64) -> Self {
        Self { gain_seconds: Some(seconds), ..self }
    }

    pub(super) fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    /// Whether it has ended or hung the job.
    pub fn is_fault(&self) -> bool {
        ["rank_died", "deadlock", "stuck"].contains(&self.kind)
    }

    /// What a fix would save of a run of this length, and what to try.
    pub fn remedy(&self, run_seconds: f64) -> Option<String> {
        let saving = self.gain_seconds.map(|gain| {
            let part = percent(share(gain, run_seconds).min(1.0));
            format!("A fix would save about {}, {part} of the run.", seconds(gain))
        });
        let sentences = Vec::from_iter(saving.into_iter().chain(self.advice.clone()));
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}
