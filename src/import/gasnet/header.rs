//! The header and footer lines that say something about a rank.

use crate::import::scan::Scan;
use jiff::{civil::DateTime, tz::TimeZone};

pub enum Info {
    Started(Process),
    WorldSize(u32),
    /// The footer. A rank that has none was killed, or still runs.
    RunTime {
        ns: u64,
    },
}

#[derive(Clone, PartialEq)]
pub struct Process {
    pub program: String,
    pub pid: u32,
    pub host: String,
    /// GASNet writes local time in whole seconds, with no zone, so this machine's zone is assumed.
    pub start_ns: Option<u64>,
}

pub fn parse(mut text: Scan<'_>) -> Option<Info> {
    if text.accept("Program ") {
        process(text).map(Info::Started)
    } else if text.accept("gex_System_QueryJobSize(): ") || text.accept("gasnet_nodes(): ") {
        text.number().filter(|size| *size > 0 && text.0.is_empty()).map(Info::WorldSize)
    } else {
        text.literal("Total application run time:")?;
        Some(Info::RunTime { ns: text.spaces().fixed::<6>()?.checked_mul(1000)? })
    }
}

/// `/home/user/app (pid=15382) starting on node01 at: Fri Dec 25 11:03:21 2026`
fn process(mut text: Scan<'_>) -> Option<Process> {
    let path = String::from_utf8_lossy(text.past(" (pid=")?);
    let pid = text.number()?;
    text.literal(") starting on ")?;
    let host = String::from_utf8_lossy(text.past(" at: ")?).into_owned();
    let start_ns = DateTime::strptime("%a %b %e %H:%M:%S %Y", text.0).ok().and_then(|local| {
        local
            .to_zoned_datetime(TimeZone::system())
            .ok()?
            .timestamp()
            .as_nanosecond()
            .try_into()
            .ok()
    });
    Some(Process { program: path.rsplit('/').next()?.into(), pid, host, start_ns })
}
