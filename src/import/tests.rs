//! Properties of the text parsers, on samples that are cut, spliced and scrambled.

use super::input::Input;
use super::{Diagnostics, Format, merge};
use crate::model::{Level, settings::Settings};
use fastrand::Rng;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use tracing::field::Field;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

const MPICH: &[u8] = include_bytes!("../../examples/mpich/log.0");
const PICL: &str = "-5 4 0 -1 -1 1 1 phase\n-3 4 0.000001 0 0 0 2\n-3 -57 0.000002 0 0 2 2 7 -2\n\
    -4 -57 0.000002 0 0 1 2 1\n-3 -21 0.000003 1 0 3 2 64 7 0\n-4 -21 4e-6 1 0 0\n\
    -3 -61 0.000005 0 0 1 2 1\n-4 -61 0.000006 0 0 3 2 64 7 1\n-3 -402 0.000007 0 0 1 2 -1\n\
    -4 -402 0.000008 0 0 0\n-4 4 0.000008 0 0 0\n-102 -1 0.000009 0 0 1 \"%d%d\" -22 3\n";

/// Every event's fields, as text.
#[derive(Clone, Default)]
struct Events(Arc<Mutex<Vec<String>>>);

impl<S: tracing::Subscriber> Layer<S> for Events {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        // Other tests reach this call site with no subscriber, which may switch it off for a while.
        if event.metadata().target() == crate::layer::replay::RANK_TARGET {
            return;
        }
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            text += &format!("{field}={value:?} ")
        });
        self.0.lock().unwrap().push(text);
    }
}

/// Gives a few bytes at a time, as a pipe may.
struct Trickle(io::Cursor<Vec<u8>>, Rng);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.1.usize(1..200).min(buffer.len());
        self.0.read(&mut buffer[..length])
    }
}

/// The events, and the lines that were read and skipped. `None` if the input was refused.
fn read(format: Format, reader: impl Read + 'static) -> Option<(Vec<String>, u64, u64)> {
    let (events, settings) =
        (Events::default(), Settings { level: Level::Verbose, ..Settings::default() });
    let _subscribed =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(events.clone()));
    let mut inputs = [Input::of(Box::new(reader), "sample".into(), 1 << 14)];
    inputs[0].fill();
    let mut parser = format.parser(1 << 60, &settings);
    merge::read(parser.as_mut(), &mut inputs, &mut Diagnostics::default(), |_, _| Ok(())).ok()?;
    let events = events.0.lock().unwrap().clone();
    Some((events, inputs[0].lines, inputs[0].skipped))
}

fn damaged(sample: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.usize(1..30) {
        let (place, from) = (random.usize(..bytes.len() - 40), random.usize(..sample.len() - 40));
        let patch = match random.u8(..3) {
            0 => vec![random.u8(..)],
            1 => b"9".repeat(random.usize(..25)),
            _ => sample[from..from + random.usize(..40)].to_vec(),
        };
        bytes.splice(place..place + random.usize(..40), patch);
    }
    bytes
}

#[test]
fn every_line_of_a_damaged_file_is_taken_or_counted_however_it_arrives() {
    let samples = [(Format::Mpich, MPICH.to_vec()), (Format::Picl, PICL.repeat(20).into_bytes())];
    for (format, sample) in samples {
        let mut accepted = 0;
        for seed in 0..60 {
            let mut random = Rng::with_seed(seed);
            let bytes = damaged(&sample, &mut random);
            let lines =
                String::from_utf8_lossy(&bytes).replace("\r\n", "\n").matches(['\n', '\r']).count()
                    as u64;
            let whole = read(format, io::Cursor::new(bytes.clone()));
            assert!(whole == read(format, Trickle(io::Cursor::new(bytes), random)), "seed {seed}");
            if let Some((events, read, skipped)) = whole {
                assert!(read == lines && skipped < lines / 2 && events.len() > 50, "seed {seed}");
                accepted += 1;
            }
        }
        assert!(accepted > 50, "{format:?}: {accepted}");
    }
}

#[test]
fn a_file_is_taken_for_its_own_format_alone() {
    let gasnet = include_bytes!("../../examples/gasnet/trace.0");
    let irlog = [0, 0, 0, 5, 0, 0, 0, 80];
    let samples: [&[u8]; 5] = [gasnet, MPICH, &irlog, PICL.as_bytes(), b"\x03BOTF2\0\x03\x02"];
    for (own, sample) in Format::ALL.into_iter().zip(samples) {
        let claims = |format: &Format| format.detect(sample) > super::parser::FormatMatch::None;
        assert_eq!(Vec::from_iter(Format::ALL.into_iter().filter(claims)), [own]);
    }
}
