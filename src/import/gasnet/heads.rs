//! A cache of the heads of recent event lines, so that each is parsed only once.
//!
//! A head is what stands between a line's time and its arguments, such as `[heat.c:57] (A) AMREQUEST_MEDIUM`.
//! A trace has millions of lines, but only a few heads for each place in the program.

use super::line;
use super::operations::{self, Operation};
use crate::model::hash;
use std::rc::Rc;

const CACHE_SLOTS: usize = 4096;

pub struct Head {
    /// The head and the byte after it, which shows that the name is complete.
    bytes: Box<[u8]>,
    pub place: Option<(Rc<str>, u32)>,
    pub letter: u8,
    pub operation: Option<&'static Operation>,
    /// Where the text behind the letter starts, and where the operation's name ends.
    pub text_start: usize,
    pub name_end: usize,
}

/// A direct-mapped table.
pub struct HeadCache(Box<[Option<Rc<Head>>]>);

impl HeadCache {
    pub fn new() -> Self {
        Self(vec![None; CACHE_SLOTS].into())
    }

    /// The head that `rest`, the part of a line behind its time, begins with.
    #[inline(always)]
    pub fn find(&mut self, rest: &[u8]) -> Option<Rc<Head>> {
        let slot = &mut self.0[slot_of(rest, memchr::memchr(b')', rest)?)];
        match slot {
            Some(head) if head.starts(rest) => Some(head.clone()),
            _ => Some(slot.insert(Rc::new(Head::parse(rest)?)).clone()),
        }
    }
}

/// Hashes the 16 bytes before the category letter's bracket, and some of the 20 from there on. Those tell
/// nearly all places and operations apart, and end before the numbers of most.
#[inline(always)]
fn slot_of(rest: &[u8], bracket: usize) -> usize {
    let word = |start: usize| {
        let bytes = rest.get(start..).and_then(<[u8]>::first_chunk).or(rest.last_chunk());
        bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
    };
    let place = word(bracket.saturating_sub(16)).rotate_left(29) ^ word(bracket.saturating_sub(8));
    let name = word(bracket + 2).rotate_left(29) ^ word(bracket + 12);
    (hash::fold(place) ^ hash::fold(name)) as usize % CACHE_SLOTS
}

impl Head {
    #[cold]
    fn parse(rest: &[u8]) -> Option<Self> {
        let line::Tagged { place, letter, mut text } = line::tagged(rest)?;
        let text_start = rest.len() - text.0.len();
        let name = text.take_while(operations::is_name_byte);
        let name_end = text_start + name.len();
        Some(Self {
            bytes: rest[..rest.len().min(name_end + 1)].into(),
            place: place.map(|(file, line)| (String::from_utf8_lossy(file).into(), line)),
            letter,
            operation: operations::named(name),
            text_start,
            name_end,
        })
    }

    #[inline(always)]
    fn starts(&self, rest: &[u8]) -> bool {
        rest.starts_with(&self.bytes)
            && (self.bytes.len() > self.name_end || rest.len() == self.name_end)
    }
}
