//! Reads the arguments of UPC's events.

use super::adapter::Adapter;
use super::events::{Argument, Event};
use super::numbering::KnownEvent;
use super::variadic::VaList;
use crate::buffer::fields::Fields;
use crate::model::{Category, Direction, attributes::Value};
use crate::regions::CallDetails;

/// From `char` and `unsigned char` up to `long double`.
const ELEMENT_SIZES: [u64; 11] = [1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 16];

/// # Safety
/// `list` has the event's arguments.
#[inline]
pub unsafe fn read(
    KnownEvent { event, category }: KnownEvent,
    mut list: VaList,
    adapter: Option<Adapter>,
    details: &mut CallDetails,
    fields: &mut Fields,
) {
    // A collective's size is that of a block, and GASP does not say who sends how many.
    details.direction = match category {
        Category::Get => Some(Direction::Receive),
        Category::Put => Some(Direction::Transmit),
        _ => None,
    };
    // SAFETY: the caller's promise; all of them are integers or pointers.
    let mut next = || unsafe { list.word() };
    // SAFETY: it is called only for the arguments that are such addresses.
    let thread_of = |address| unsafe { adapter?.thread_of(address) };
    let own = adapter.map(|adapter| adapter.thread_rank.rank);
    for argument in event.arguments {
        let word = next();
        match argument {
            Argument::Peer => details.peer = thread_of(word),
            Argument::Source => match thread_of(word) {
                source if source == own => {}
                source if details.peer == own => {
                    (details.peer, details.direction) = (source, Some(Direction::Receive));
                }
                // A copy between two others is no payload of this rank's.
                _ => details.direction = None,
            },
            Argument::Size => {
                details.bytes = Some(details.bytes.unwrap_or(1).saturating_mul(word as u64))
            }
            Argument::ElementType => {
                let size = ELEMENT_SIZES.get(word as u32 as usize);
                details.bytes =
                    details.bytes.zip(size).map(|(count, size)| count.saturating_mul(*size));
            }
            Argument::BarrierValue => details.tag = (word as i32 != 0).then(|| next() as i32),
            other => add_attribute(*other, word, fields),
        }
    }
}

/// # Safety
/// `list` has the arguments of the event's end.
#[inline]
pub unsafe fn read_result(event: &Event, mut list: VaList, fields: &mut Fields) {
    let Some(result) = event.result else { return };
    // SAFETY: the caller's promise. An end repeats the start's arguments before its own.
    let word = (0..=event.arguments.len()).fold(0, |_, _| unsafe { list.word() });
    add_attribute(result, word, fields);
}

#[inline]
fn add_attribute(argument: Argument, word: usize, fields: &mut Fields) {
    match argument {
        Argument::Int(key) => fields.push(key, Value::Integer((word as i32).into())),
        Argument::Truth(key) => fields.push(key, Value::Bool(word as i32 != 0)),
        Argument::Word(key) => fields.push(key, Value::Integer(word as i64)),
        _ => {}
    }
}
