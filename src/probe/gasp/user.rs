//! The events that a program creates.

use super::variadic::VaList;
use crate::buffer::fields::{Fields, LONGEST_TEXT};
use crate::buffer::thread_state;
use crate::foreign::text;
use crate::model::{attributes::Value, hash, say};
use crate::regions::UNNAMED;
use std::collections::HashMap;
use std::ffi::CString;
use std::ops::RangeInclusive;

const ATTRIBUTE: &str = "gasp.arguments";
/// The name of all the events for which no tag is left.
const FURTHER: &str = "(other)";

pub struct UserEvent {
    pub name: String,
    /// The hash of the name. Tags differ between threads, and names do not.
    pub key: u64,
    format: Option<CString>,
}

pub struct UserEvents {
    range: RangeInclusive<u32>,
    events: Vec<UserEvent>,
    /// The tags by the hash of name and format, for a program that creates its event anew in a loop.
    tags: HashMap<u64, u32>,
}

impl UserEvents {
    pub fn new(range: RangeInclusive<u32>) -> Self {
        Self { range, events: Vec::new(), tags: HashMap::new() }
    }

    #[inline(always)]
    pub fn find(&self, tag: u32) -> Option<&UserEvent> {
        self.events.get(tag.wrapping_sub(*self.range.start()) as usize)
    }

    pub fn create(&mut self, name: &[u8], format: &[u8]) -> u32 {
        let (identity, last) =
            (hash::mix(hash::bytes(name), hash::bytes(format)), *self.range.end());
        if let Some(tag) = self.tags.get(&identity).copied().or(self.find(last).map(|_| last)) {
            return tag;
        }
        let tag = self.range.start() + self.events.len() as u32;
        let mut name = text(name).unwrap_or_else(|| UNNAMED.into());
        let mut format = CString::new(format).ok().filter(|format| !format.is_empty());
        if tag == last {
            say(format_args!(
                "no tag is left for the event `{name}`, so it and later ones count as `{FURTHER}`"
            ));
            (name, format) = (FURTHER.into(), None);
        } else if format.take_if(|format| !only_prints(format.as_bytes())).is_some() {
            say(format_args!(
                "the event `{name}` gets no arguments: its description has %n, a numbered argument or an unknown conversion"
            ));
        }
        self.events.push(UserEvent { key: hash::text(&name), name, format });
        self.tags.insert(identity, tag);
        tag
    }
}

/// Whether every conversion is one of C's that print their argument.
fn only_prints(format: &[u8]) -> bool {
    let mut rest = format.iter();
    while rest.any(|byte| *byte == b'%') {
        let conversion = rest.find(|byte| !b"0123456789.*+- #'hlLjzt".contains(byte));
        if !conversion.is_some_and(|byte| b"diouxXeEfFgGaAcsp%".contains(byte)) {
            return false;
        }
    }
    true
}

impl UserEvent {
    #[inline(always)]
    pub fn has_arguments(&self) -> bool {
        self.format.is_some()
    }

    /// # Safety
    /// The arguments are those that the event's description names.
    #[inline(always)]
    pub unsafe fn describe(&self, arguments: &VaList, fields: &mut Fields) {
        let Some(format) = &self.format else { return };
        // A little more than is kept, so that text that is cut gets its ellipsis.
        let mut room = [0; LONGEST_TEXT + 8];
        // SAFETY: the caller's promise. `create` has kept no format that writes.
        let bytes =
            thread_state::preserve(|| unsafe { arguments.clone().format(format, &mut room) });
        if let Some(bytes) = bytes {
            fields.push(ATTRIBUTE, Value::Text(&String::from_utf8_lossy(bytes)));
        }
    }
}
