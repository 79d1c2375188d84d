//! The samples in pprof's format. The messages have the field numbers of its `profile.proto`.

use super::of_ranks;
use crate::stacks::{Frame, Numbered, profile::StackProfile};
use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::io::Write;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<NamedValue>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    start_ns: u64,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
}

/// A type with its unit, or a label with its value. Both are numbers of strings.
#[derive(Message)]
struct NamedValue {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    value: u64,
    /// A label may have a number and its unit in place of that value.
    #[prost(uint64, tag = "3")]
    number: u64,
    #[prost(uint64, tag = "4")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<NamedValue>,
}

/// It tells pprof that the names are all there, so that it looks for no binary.
#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

pub fn write_pprof(profile: &StackProfile, out: &mut dyn Write) -> Result<()> {
    let (mut strings, mut functions, mut locations) =
        (Numbered::<String>::default(), Numbered::default(), Numbered::default());
    let mut string = |text: &str| strings.number(text.into()) as u64;
    let mut samples = Vec::new();
    for rank in profile.ranks.keys() {
        for stack in of_ranks(profile, &[*rank]) {
            let location = |frame: &&Frame| {
                let function = functions
                    .number((string(&frame.function), string(frame.file.as_deref().unwrap_or(""))));
                locations.number((function as u64, frame.line.unwrap_or(0))) as u64
            };
            let locations = stack.frames.iter().rev().map(location).collect();
            let texts = stack.tag.labels().into_iter().map(|(name, value)| NamedValue {
                name: string(name),
                value: string(value),
                ..NamedValue::default()
            });
            let mut labels = Vec::from_iter(texts);
            // `-tagfocus=rank=2` looks only at numbers, and pprof drops a zero that has no unit.
            let (name, unit) = (string("rank"), string("count"));
            labels.push(NamedValue { name, value: 0, number: (*rank).into(), unit });
            samples.push(Sample {
                locations,
                values: vec![stack.samples, (stack.seconds * 1e9) as u64],
                labels,
            });
        }
    }
    let types = [("samples", "count"), ("wall", "nanoseconds")];
    let times = || profile.ranks.values().flat_map(|rank| &rank.periods).map(|period| &period.time);
    let start_ns = times().map(|time| time.start).min().unwrap_or(0);
    let message = Profile {
        sample_types: types
            .map(|(name, unit)| NamedValue {
                name: string(name),
                value: string(unit),
                ..Default::default()
            })
            .into(),
        samples,
        mappings: vec![Mapping { id: 1, has_functions: true }],
        locations: Vec::from_iter((1..).zip(locations.into_values()).map(
            |(id, (function, line))| Location {
                id,
                mapping: 1,
                lines: vec![Line { function, line }],
            },
        )),
        functions: Vec::from_iter(
            (1..).zip(functions.into_values()).map(|(id, (name, file))| Function {
                id,
                name,
                file,
            }),
        ),
        strings: [String::new()].into_iter().chain(strings.into_values()).collect(),
        start_ns,
        duration_ns: times().map(|time| time.end.saturating_sub(start_ns)).max().unwrap_or(0),
    };
    let mut packed = GzEncoder::new(out, Compression::default());
    packed.write_all(&message.encode_to_vec())?;
    Ok(packed.finish().map(drop)?)
}
