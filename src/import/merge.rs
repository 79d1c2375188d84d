//! Reads all inputs side by side, always the one that is furthest behind.

use super::Diagnostics;
use super::input::Input;
use super::parser::{Parser, ReadPosition};
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// `each_round` is called with the bytes read and their total, about once for each pass over the
/// inputs.
pub fn read(
    parser: &mut dyn Parser,
    inputs: &mut [Input],
    diagnostics: &mut Diagnostics,
    mut each_round: impl FnMut(u64, Option<u64>) -> Result<()>,
) -> Result<()> {
    // A parser may correct an input's size, as that of OTF2 does for an anchor file.
    let total = |inputs: &[Input]| inputs.iter().map(|input| input.size).sum::<Option<u64>>();
    let mut queue: BinaryHeap<_> =
        (0..inputs.len()).map(|number| Reverse((ReadPosition::default(), number))).collect();
    let mut turns = 0;
    while let Some(Reverse((_, number))) = queue.pop() {
        if let Some(reached) = parser.parse_next(&mut inputs[number])? {
            queue.push(Reverse((reached, number)));
        }
        turns += 1;
        if turns % inputs.len() == 0 {
            each_round(inputs.iter().map(|input| input.position.get()).sum(), total(inputs))?;
        }
    }
    parser.finish(diagnostics);
    warn_about(inputs, diagnostics);
    each_round(total(inputs).unwrap_or(0), total(inputs))
}

pub fn warn_about(inputs: &[Input], diagnostics: &mut Diagnostics) {
    if let Some(first) = inputs.iter().find(|input| input.skipped > 0) {
        let skipped: u64 = inputs.iter().map(|input| input.skipped).sum();
        let lines = if skipped == 1 {
            "line that is not a whole record"
        } else {
            "lines that are not whole records"
        };
        diagnostics.notes.push(format!(
            "skipped {skipped} {lines}; the first is line {} of {}",
            first.first_skipped, first.name
        ));
    }
    let mut cut = inputs.iter().filter(|input| input.is_cut);
    if let Some(first) = cut.next() {
        let more = match cut.count() {
            0 => String::new(),
            1 => ", and the last line of 1 more file".into(),
            count => format!(", and the last lines of {count} more files"),
        };
        diagnostics
            .notes
            .push(format!("skipped 1 line that was cut short, at the end of {}{more}", first.name));
    }
    for (input, error) in inputs.iter().filter_map(|input| Some((input, input.error.as_ref()?))) {
        let is_cut = error.kind() == std::io::ErrorKind::UnexpectedEof;
        diagnostics.failed |= !is_cut;
        let what = if is_cut { "is cut short" } else { "cannot be read" };
        let place =
            if input.lines > 0 { format!(" after line {}", input.lines) } else { "".into() };
        diagnostics.notes.push(format!("{} {what}{place}: {error}", input.name));
    }
}
