//! Properties of the parser, on a real trace that is cut, spliced and scrambled.

use super::{Parser, line};
use crate::import::input::Input;
use crate::import::{Diagnostics, merge};
use crate::model::{Level, settings::Settings};
use fastrand::Rng;

const TRACE: &[u8] = include_bytes!("../../../examples/gasnet/trace.0");

#[test]
fn a_prefix_reads_back_whatever_the_file_is_called_and_whatever_comes_before() {
    let (mut random, parts) =
        (Rng::with_seed(5), ["a", " ", "[", "]", ":", "7", "é", "(", ">", ".c"]);
    for _ in 0..5_000 {
        let file: String =
            (0..random.usize(1..9)).map(|_| parts[random.usize(..parts.len())]).collect();
        let (rank, thread, us, number) =
            (random.u32(..5_000), random.u32(..), random.u64(..1 << 40), random.u32(1..));
        let record = format!(
            "{rank}({thread:x}) {}.{:06}s> [{file}:{number}] (P) text",
            us / 1_000_000,
            us % 1_000_000
        );
        let text = format!("{}{record}", ["", "[3] ", "12: ", "working..."][random.usize(..4)]);
        let mut starts = std::iter::once(0).chain(line::later_starts(text.as_bytes(), |_| true));
        let Some(line::Line::Event(event)) =
            starts.find_map(|start| line::parse(&text.as_bytes()[start..]))
        else {
            panic!("{text}")
        };
        assert_eq!(
            (event.rank, event.thread, event.ns),
            (rank, Some(thread), us * 1_000),
            "{text}"
        );
        let tagged = line::tagged(event.rest).unwrap();
        assert_eq!((tagged.place, tagged.text.0), (Some((file.as_bytes(), number)), &b"text"[..]));
    }
}

#[test]
fn every_line_of_a_damaged_trace_is_either_taken_or_counted() {
    for seed in 0..200 {
        let (mut random, mut bytes) = (Rng::with_seed(seed), TRACE.to_vec());
        for _ in 0..random.usize(1..60) {
            let (place, from) =
                (random.usize(200..bytes.len() - 40), random.usize(200..TRACE.len() - 40));
            let patch = match random.u8(..3) {
                0 => vec![random.u8(..)],
                1 => b"9".repeat(random.usize(..25)),
                _ => TRACE[from..from + random.usize(..40)].to_vec(),
            };
            bytes.splice(place..place + random.usize(..40), patch);
        }
        let lines =
            String::from_utf8_lossy(&bytes).replace("\r\n", "\n").matches(['\n', '\r']).count()
                as u64;
        let mut inputs =
            [Input::of(Box::new(std::io::Cursor::new(bytes)), "trace".into(), 1 << 14)];
        merge::read(
            &mut Parser::new(0, &Settings { level: Level::Verbose, ..Settings::default() }),
            &mut inputs,
            &mut Diagnostics::default(),
            |_, _| Ok(()),
        )
        .unwrap();
        assert!(inputs[0].lines == lines && inputs[0].skipped < lines / 2, "seed {seed}");
    }
}
