//! Reads inputs that grow, and that may be added at any time. An input without new data returns
//! `WouldBlock`.

use crate::import::discover::SEARCHED_BYTES;
use crate::import::format::Format;
use crate::import::input::Input;
use crate::import::parser::{FormatMatch, Parser, ReadPosition};
use crate::import::{Diagnostics, merge};
use anyhow::{Result, ensure};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

/// A round ends after this long, so that exports go on while there is a backlog.
const ROUND: Duration = Duration::from_millis(100);

type NewParser = Box<dyn Fn(Format) -> Box<dyn Parser>>;

pub struct InputSet {
    /// The format that the user named, or else the format of the first trace.
    format: Option<Format>,
    new_parser: NewParser,
    parser: Option<Box<dyn Parser>>,
    inputs: Vec<Input>,
    reached: Vec<ReadPosition>,
    undecided: Vec<UndetectedInput>,
    passed_over: Vec<String>,
}

/// An input whose format has not been detected yet.
struct UndetectedInput {
    input: Input,
    enough: FormatMatch,
    searched: usize,
}

impl InputSet {
    pub fn new(format: Option<Format>, new_parser: NewParser) -> Self {
        Self {
            format,
            new_parser,
            parser: None,
            inputs: Vec::new(),
            reached: Vec::new(),
            undecided: Vec::new(),
            passed_over: Vec::new(),
        }
    }

    /// A file that was only found in a folder needs a stronger match of its format than a named one.
    pub fn add(&mut self, input: Input, is_named: bool) {
        let enough = if is_named { FormatMatch::Weak } else { FormatMatch::Clear };
        self.undecided.push(UndetectedInput { input, enough, searched: 0 });
    }

    pub fn has_trace(&self) -> bool {
        !self.inputs.is_empty()
    }

    /// Whether every input so far has come to its end.
    pub fn is_over(&self) -> bool {
        self.undecided.is_empty() && self.inputs.iter().all(Input::is_exhausted)
    }

    /// Reads what has arrived, always from the input that is furthest behind. True if there is more.
    pub fn round(&mut self) -> Result<bool> {
        std::mem::take(&mut self.undecided).into_iter().for_each(|input| self.recognise(input));
        ensure!(
            self.format != Some(Format::Otf2),
            "an OTF2 archive can be read only when its program has ended; leave out --follow"
        );
        let Some(parser) = &mut self.parser else { return Ok(false) };
        let began = Instant::now();
        let mut queue: BinaryHeap<_> = self.reached.iter().copied().zip(0..).map(Reverse).collect();
        while let Some(Reverse((_, number))) = queue.pop() {
            if let Some(reached) = parser.parse_next(&mut self.inputs[number])? {
                self.reached[number] = reached;
                queue.push(Reverse((reached, number)));
                if began.elapsed() > ROUND {
                    return Ok(true);
                }
            }
        }
        parser.pause();
        Ok(false)
    }

    fn recognise(&mut self, mut undecided: UndetectedInput) {
        let UndetectedInput { input, enough, searched } = &mut undecided;
        let is_endless = *enough == FormatMatch::Weak && self.format.is_some();
        while input.fill() {
            let found = Format::find(input.ahead(), self.format, *enough);
            if let Some(format) = found {
                self.format = found;
                self.parser.get_or_insert_with(|| (self.new_parser)(format));
                input.number = self.inputs.len();
                self.inputs.push(undecided.input);
                return self.reached.push(ReadPosition::default());
            }
            if input.is_full() {
                *searched += input.skip_ahead();
            }
            if *searched > SEARCHED_BYTES && !is_endless {
                return self.passed_over.push(undecided.input.name);
            }
        }
        match input.is_exhausted() {
            true => self.passed_over.push(undecided.input.name),
            false => self.undecided.push(undecided),
        }
    }

    pub fn finish(mut self, diagnostics: &mut Diagnostics) {
        self.parser.iter_mut().for_each(|parser| parser.finish(diagnostics));
        merge::warn_about(&self.inputs, diagnostics);
        self.passed_over.extend(self.undecided.into_iter().map(|undecided| undecided.input.name));
        diagnostics.pass_over(&self.passed_over);
    }
}
