//! Leads a call site in a library or a binding back to the lines of the user's code that it was reached from.

use super::{StackTime, of_ranks};
use crate::model::attributes::{Location, short_function};
use crate::report::numbers::{largest, share};
use crate::report::site::Site;
use crate::stacks::{Frame, profile::StackProfile};
use crate::symbols::Origin;
use std::collections::BTreeMap;

const LEAST_SAMPLES: u64 = 2;
/// One caller stands for a site if it has this share of its time.
const MAIN_SHARE: f64 = 0.75;

/// The samples that were taken inside the runtime.
pub struct Callers<'a>(Vec<Call<'a>>);

struct Call<'a> {
    /// The function of MPI, as in [`plain_name`].
    operation: String,
    /// The frame that made the call, and the innermost of the user's own code.
    direct: &'a Frame,
    own: &'a Frame,
    samples: u64,
    seconds: f64,
}

/// `allreduce`, for C's `PMPI_Allreduce` and for Fortran's `mpi_allreduce_f08_` or `ompi_allreduce_f` alike.
fn plain_name(function: &str) -> String {
    let name = function.to_lowercase();
    let name = name.split_once("mpi_").map_or("", |(_, rest)| rest).trim_end_matches('_');
    ["_f08ts", "_f08", "_f", "_c"]
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .unwrap_or(name)
        .into()
}

fn is_at(frame: &Frame, Location { file, line, function }: &Location) -> bool {
    match file {
        Some(_) => (&frame.file, &frame.line) == (file, line),
        None => function.as_deref().map(short_function).as_ref() == Some(&frame.function),
    }
}

impl<'a> Callers<'a> {
    /// Those of these ranks, or of all if none is named.
    pub fn of(profile: &'a StackProfile, ranks: &[u32]) -> Self {
        let call = |StackTime { frames, samples, seconds, .. }: StackTime<'a>| {
            let (outside, inside) = frames.split_at(Frame::runtime_position(&frames)?);
            let direct = outside.iter().rfind(|frame| frame.origin <= Origin::Library)?;
            let own = Some(outside[Frame::own_position(outside)?]).filter(|own| own.has_name())?;
            Some(Call { operation: plain_name(&inside[0].function), direct, own, samples, seconds })
        };
        Self(of_ranks(profile, ranks).into_iter().filter_map(call).collect())
    }

    /// The site as it is at each of its callers, with that caller's share of its time. `None` without enough samples.
    pub fn split(&self, Site { operation, location }: &Site) -> Option<Vec<(Site, f64)>> {
        let name = plain_name(&operation.name);
        let is_known = location.file.is_some()
            || location.function.as_ref().is_some_and(|it| !it.contains("+0x"));
        let fits = |call: &&Call<'_>| match is_known {
            true => {
                is_at(call.direct, location)
                    && (call.operation == name || call.operation.is_empty())
            }
            false => call.operation == name && !name.is_empty(),
        };
        let (mut by_caller, mut samples) = (BTreeMap::<&Frame, f64>::new(), 0);
        for call in self.0.iter().filter(fits) {
            *by_caller.entry(call.own).or_default() += call.seconds;
            samples += call.samples;
        }
        let (whole, is_own) =
            (by_caller.values().sum(), by_caller.keys().any(|own| is_at(own, location)));
        let at = |(own, seconds): (&Frame, f64)| {
            (Site { operation: operation.clone(), location: own.location() }, share(seconds, whole))
        };
        (samples >= LEAST_SAMPLES && !is_own).then(|| by_caller.into_iter().map(at).collect())
    }

    /// The site at the caller that has most of its time.
    pub fn main(&self, site: &Site) -> Option<Site> {
        largest(self.split(site)?).filter(|(_, share)| *share >= MAIN_SHARE).map(|(site, _)| site)
    }
}
