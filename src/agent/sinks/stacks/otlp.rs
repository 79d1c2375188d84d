//! Encodes ranks' samples as OTLP profiles.

use crate::export::wire::{self, Resource, profiles as otlp};
use crate::export::{EncodedRequest, Signal};
use crate::model::attributes::Value;
use crate::stacks::profile::{CallTree, Period, StackId};
use crate::stacks::{Frame, Numbered};
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use prost::Message;
use std::sync::Arc;

/// It keeps a request well below the 4 MiB that gRPC servers take.
const RANKS_A_REQUEST: usize = 32;

/// The tables that all profiles of a request share.
#[derive(Default)]
struct Dictionary<'a> {
    strings: Numbered<&'a str>,
    functions: Numbered<(i32, i32)>,
    locations: Numbered<(i32, u32)>,
    stacks: Numbered<Vec<i32>>,
    attributes: Numbered<(i32, &'a str)>,
}

pub fn requests<'a>(
    ranks: &'a [(&Arc<Resource>, Period)],
    tree: &'a CallTree,
) -> impl Iterator<Item = EncodedRequest> {
    ranks.chunks(RANKS_A_REQUEST).map(|ranks| {
        let mut dictionary = Dictionary::default();
        let of_rank = |(resource, period): &(&Arc<Resource>, Period)| otlp::ResourceProfiles {
            resource: Some(Resource::clone(resource)),
            scope_profiles: vec![otlp::ScopeProfiles {
                scope: Some(wire::scope()),
                profiles: vec![dictionary.profile(period, tree)],
                ..Default::default()
            }],
            ..Default::default()
        };
        let resource_profiles = ranks.iter().map(of_rank).collect();
        let request = ExportProfilesServiceRequest {
            resource_profiles,
            dictionary: Some(dictionary.finish()),
        };
        let items = ranks.iter().map(|(_, period)| period.entries.len() as u64).sum();
        EncodedRequest {
            signal: Signal::Profiles,
            items,
            latest: 0,
            protobuf: request.encode_to_vec().into(),
        }
    })
}

impl<'a> Dictionary<'a> {
    fn string(&mut self, text: &'a str) -> i32 {
        self.strings.number(text) as i32
    }

    fn stack(&mut self, stack: StackId, tree: &'a CallTree) -> i32 {
        let location = |frame: &'a Frame| {
            let function =
                (self.string(&frame.function), self.string(frame.file.as_deref().unwrap_or("")));
            self.locations.number((self.functions.number(function) as i32, frame.line.unwrap_or(0)))
                as i32
        };
        let locations = tree.frames(stack).into_iter().rev().map(location).collect();
        self.stacks.number(locations) as i32
    }

    fn profile(&mut self, period: &Period, tree: &'a CallTree) -> otlp::Profile {
        let time = otlp::ValueType {
            type_strindex: self.string("wall"),
            unit_strindex: self.string("nanoseconds"),
        };
        let samples = period.entries.iter().map(|entry| {
            let attribute = |(key, value)| {
                let key = self.string(key);
                self.attributes.number((key, value)) as i32
            };
            otlp::Sample {
                attribute_indices: entry.tag.labels().map(attribute).into(),
                stack_index: self.stack(entry.stack, tree),
                values: vec![(entry.seconds * 1e9) as i64],
                ..Default::default()
            }
        });
        otlp::Profile {
            sample_type: Some(time),
            samples: samples.collect(),
            time_unix_nano: period.time.start,
            duration_nano: period.time.end.saturating_sub(period.time.start),
            ..Default::default()
        }
    }

    fn finish(self) -> otlp::ProfilesDictionary {
        /// Index 0 of each table is the empty value.
        fn table<T, U: Default>(values: Numbered<T>, convert: impl Fn(T) -> U) -> Vec<U> {
            [U::default()].into_iter().chain(values.into_values().map(convert)).collect()
        }
        otlp::ProfilesDictionary {
            mapping_table: vec![Default::default()],
            link_table: vec![otlp::Link { trace_id: vec![0; 16], span_id: vec![0; 8] }],
            string_table: table(self.strings, Into::into),
            function_table: table(self.functions, |(name_strindex, filename_strindex)| {
                otlp::Function { name_strindex, filename_strindex, ..Default::default() }
            }),
            location_table: table(self.locations, |(function_index, line)| otlp::Location {
                lines: vec![otlp::Line { function_index, line: line.into(), column: 0 }],
                ..Default::default()
            }),
            stack_table: table(self.stacks, |location_indices| otlp::Stack { location_indices }),
            attribute_table: table(self.attributes, |(key_strindex, value)| {
                otlp::KeyValueAndUnit {
                    key_strindex,
                    value: wire::key_value(("", Value::Text(value))).value,
                    unit_strindex: 0,
                }
            }),
        }
    }
}
