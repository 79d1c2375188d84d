//! Reads inputs that grow, and that join at any time. One that has nothing yet says `WouldBlock`.

use crate::import::discover::SEARCHED_BYTES;
use crate::import::format::{Format, Likeness, Parser, Reached};
use crate::import::input::Input;
use crate::import::{Remarks, merge};
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

/// A round ends after this long, so that exports go on while there is a backlog.
const ROUND: Duration = Duration::from_millis(100);

type NewParser = Box<dyn Fn(Format) -> Box<dyn Parser>>;

pub struct Reading {
    /// The one that the user named, or else that of the first trace.
    format: Option<Format>,
    new_parser: NewParser,
    parser: Option<Box<dyn Parser>>,
    inputs: Vec<Input>,
    reached: Vec<Reached>,
    undecided: Vec<Undecided>,
    passed_over: Vec<String>,
}

/// An input that has not yet shown what it is.
struct Undecided {
    input: Input,
    enough: Likeness,
    searched: usize,
}

impl Reading {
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

    /// A file that was only found in a folder may be anything, and has to show more.
    pub fn add(&mut self, input: Input, is_named: bool) {
        let enough = if is_named { Likeness::Slight } else { Likeness::Clear };
        self.undecided.push(Undecided { input, enough, searched: 0 });
    }

    pub fn has_trace(&self) -> bool {
        !self.inputs.is_empty()
    }

    /// Whether every input so far has come to its end.
    pub fn is_over(&self) -> bool {
        self.undecided.is_empty() && self.inputs.iter().all(Input::is_exhausted)
    }

    /// Reads what has come, always the input that is furthest behind. Says whether there is more.
    pub fn round(&mut self) -> Result<bool> {
        std::mem::take(&mut self.undecided).into_iter().for_each(|input| self.recognise(input));
        let Some(parser) = &mut self.parser else { return Ok(false) };
        let began = Instant::now();
        let mut queue: BinaryHeap<_> = self.reached.iter().copied().zip(0..).map(Reverse).collect();
        while let Some(Reverse((_, number))) = queue.pop() {
            if let Some(reached) = parser.turn(&mut self.inputs[number])? {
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

    fn recognise(&mut self, mut undecided: Undecided) {
        let Undecided { input, enough, searched } = &mut undecided;
        let is_endless = *enough == Likeness::Slight && self.format.is_some();
        while input.fill() {
            let mut formats = Format::ALL.into_iter();
            let found = formats.find(|format| {
                self.format.is_none_or(|given| given == *format)
                    && format.likeness(input.ahead()) >= *enough
            });
            if let Some(format) = found {
                self.format = found;
                self.parser.get_or_insert_with(|| (self.new_parser)(format));
                input.number = self.inputs.len();
                self.inputs.push(undecided.input);
                return self.reached.push(Reached::default());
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

    pub fn finish(mut self, remarks: &mut Remarks) {
        self.parser.iter_mut().for_each(|parser| parser.finish(remarks));
        merge::remark_on(&self.inputs, remarks);
        self.passed_over.extend(self.undecided.into_iter().map(|undecided| undecided.input.name));
        remarks.pass_over(&self.passed_over);
    }
}
