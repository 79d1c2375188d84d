//! Which event a tag stands for.
//!
//! GNU's numbers lie below 100 and Berkeley's from 1000 on. The tool picks the tags of user events,
//! and both compilers take those in between. So one numbering serves both.

use super::events::{EVENTS, Event};
use crate::model::{say, table, variable};
use std::io::Read;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

const FILE_VARIABLE: &str = "RANKSPAN_GASP_EVENTS";
const LONGEST_FILE: u64 = 1 << 20;
const USER_TAGS: RangeInclusive<u32> = 100..=999;

pub struct Numbering {
    /// Sorted by tag.
    events: Vec<(u32, KnownEvent)>,
    pub user_tags: RangeInclusive<u32>,
}

#[derive(Clone, Copy)]
pub struct KnownEvent {
    pub event: &'static Event,
    pub category: crate::model::Category,
}

/// The numbering for programming models that have no known events.
pub static NONE: Numbering = Numbering { events: Vec::new(), user_tags: USER_TAGS };

pub static UPC: LazyLock<&Numbering> = LazyLock::new(|| {
    let built_in = || EVENTS.iter().flat_map(|event| event.tags.map(|tag| (tag, event))).collect();
    let numbering = match variable(FILE_VARIABLE) {
        None => Ok(Numbering::of(built_in(), USER_TAGS)),
        // The built-in numbers would be wrong for this compiler, and so would the arguments read.
        Some(path) => read(&path).map_err(|error| {
            say(format_args!(
                "UPC's events are known by number only: {FILE_VARIABLE} names {path}: {error}"
            ))
        }),
    };
    numbering.map_or(&NONE, |numbering| Box::leak(Box::new(numbering)))
});

impl Numbering {
    fn of(tagged: Vec<(u32, &'static Event)>, user_tags: RangeInclusive<u32>) -> Self {
        let known = |(tag, event): (u32, &'static Event)| {
            let category = table::category(crate::model::Runtime::Upc, Some(event.class), "");
            (tag, KnownEvent { event, category })
        };
        let mut events: Vec<_> = tagged.into_iter().map(known).collect();
        events.sort_by_key(|(tag, _)| *tag);
        Self { events, user_tags }
    }

    #[inline]
    pub fn find(&self, tag: u32) -> Option<KnownEvent> {
        let place = self.events.binary_search_by_key(&tag, |(tag, _)| *tag).ok()?;
        Some(self.events[place].1)
    }
}

fn read(path: &str) -> Result<Numbering, String> {
    let mut text = String::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(LONGEST_FILE).read_to_string(&mut text));
    read.map_err(|error| error.to_string())?;
    let (mut events, (mut first, mut last)) = (Vec::new(), USER_TAGS.into_inner());
    for (number, line) in (1..).zip(text.lines()) {
        let words: Vec<_> =
            line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let (name, tag) = match words[..] {
            [] => continue,
            [name, tag] if let Ok(tag) = tag.parse() => (name, tag),
            _ => return Err(format!("line {number} is not like `GASP_UPC_BARRIER 9`")),
        };
        match (name, EVENTS.iter().find(|event| event.class == name)) {
            ("GASP_UPC_USEREVT_START", _) => first = tag,
            ("GASP_UPC_USEREVT_END", _) => last = tag,
            (_, Some(_)) if tag != 0 && events.iter().any(|(taken, _)| *taken == tag) => {
                return Err(format!("line {number} gives {tag} to a second event"));
            }
            (_, Some(event)) => events.push((tag, event)),
            (_, None) => say(format_args!(
                "{path}: {name} is not an event that rankspan knows, so it is shown by its number"
            )),
        }
    }
    if first == 0 || first > last || events.iter().any(|(tag, _)| (first..=last).contains(tag)) {
        return Err(format!(
            "user events cannot have the tags {first} to {last}; give a free range as GASP_UPC_USEREVT_START and GASP_UPC_USEREVT_END"
        ));
    }
    Ok(Numbering::of(events, first..=last))
}
