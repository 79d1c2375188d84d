//! Names for class numbers. Up to MPICH 3.2 they are fixed. Later each class takes the next free bit
//! at start-up, so the numbers depend on the device and the build, and the log never names them.

use super::record::{Record, Routine, contains, is_name};

const FIXED: [&str; 24] = [
    "PT2PT",
    "RMA",
    "THREAD",
    "PM",
    "ROUTINE_ENTER",
    "ROUTINE_EXIT",
    "SYSCALL",
    "DATATYPE",
    "HANDLE",
    "COMM",
    "BSEND",
    "OTHER",
    "CH3_CONNECT",
    "CH3_DISCONNECT",
    "CH3_PROGRESS",
    "CH3_CHANNEL",
    "CH3_OTHER",
    "CH3_MSG",
    "NEM_SOCK_FUNC",
    "NEM_SOCK_DET",
    "VC",
    "REFCOUNT",
    "ROMIO",
    "ERRHAND",
];

/// MPICH allocates these two classes first, then the device's, and then the core's.
const ROUTINES: [&str; 2] = ["ROUTINE_ENTER", "ROUTINE_EXIT"];
const CH3: [&str; 8] = [
    "CH3_CONNECT",
    "CH3_DISCONNECT",
    "CH3_PROGRESS",
    "CH3_CHANNEL",
    "CH3_OTHER",
    "CH3_MSG",
    "VC",
    "REFCOUNT",
];
const CH4: [&str; 4] = ["CH4", "CH4_MAP", "CH4_COMM", "CH4_MEMORY"];
const CORE: [&str; 14] = [
    "INIT", "PT2PT", "THREAD", "DATATYPE", "HANDLE", "COMM", "BSEND", "ERRHAND", "OTHER",
    "REQUEST", "COLL", "ASSERT", "STRING", "ROMIO",
];

/// Messages that only one class prints.
const CLASS_MARKERS: [(&str, &str); 7] = [
    ("IN: errflag", "PT2PT"),
    ("OUT: errflag", "PT2PT"),
    ("About to destroy ", "THREAD"),
    ("Allocating object ptr", "HANDLE"),
    ("Freeing object ptr", "HANDLE"),
    ("Error created: ", "ERRHAND"),
    ("MPIR_Err_return_", "ERRHAND"),
];

/// What the records so far have shown of the build that wrote them.
#[derive(Default)]
pub struct Classes {
    is_fixed: Option<bool>,
    device: &'static [&'static str],
    /// The class that a ch3 channel adds.
    channel: Option<&'static str>,
    first_core_bit: Option<usize>,
}

fn bit(class: i64) -> Option<usize> {
    (class > 0 && class.count_ones() == 1).then(|| class.trailing_zeros() as usize)
}

impl Classes {
    pub fn learn(&mut self, record: &Record<'_>) {
        let Some(bit) = bit(record.class) else { return };
        let has_all = self.first_core_bit.is_some() && !self.device.is_empty();
        if self.is_fixed == Some(true)
            || (has_all && (self.device == CH4 || self.channel.is_some()))
        {
            return;
        }
        if contains(record.file, "mpid/ch4/") {
            (self.device, self.is_fixed) = (&CH4, Some(false));
        } else if contains(record.file, "mpid/ch3/") {
            self.device = &CH3;
            if contains(record.file, "channels/sock/") {
                self.channel = Some("SOCK_CONNECT");
            } else if contains(record.file, "channels/nemesis/") {
                self.channel = Some("NEM_SOCK_DET");
            }
        }
        let class = match record.routine() {
            Some(Routine::Entering(name)) if is_name(name) => "ROUTINE_ENTER",
            Some(Routine::Leaving(name)) if is_name(name) => "ROUTINE_EXIT",
            _ if contains(record.message, ", datasz=") => "CH3_MSG",
            _ => match CLASS_MARKERS
                .iter()
                .find(|(start, _)| record.message.starts_with(start.as_bytes()))
            {
                Some((_, class)) => class,
                None => return,
            },
        };
        if !*self.is_fixed.get_or_insert(FIXED.get(bit) == Some(&class))
            && let Some(place) = CORE.iter().position(|core| *core == class)
        {
            self.first_core_bit = self.first_core_bit.or(bit.checked_sub(place));
        }
    }

    /// The name of a class, or `None` if its number is ambiguous.
    pub fn name(&self, class: i64) -> Option<&'static str> {
        let bit = bit(class)?;
        if self.is_fixed? {
            return FIXED.get(bit).copied();
        }
        if let Some(place) = self.first_core_bit.and_then(|first| bit.checked_sub(first)) {
            return CORE.get(place).copied();
        }
        // Only the numbers of the core's classes show whether the channel's class was allocated at all.
        let channel = self.channel.filter(|_| self.first_core_bit.is_some());
        ROUTINES.iter().chain(self.device).copied().chain(channel).nth(bit)
    }
}
