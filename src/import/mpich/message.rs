//! The few messages that carry facts: what ch3 sent and received, a call's arguments, and errors.

use crate::import::scan::Scan;
use crate::model::mpi::MPICH_ERRORS;

const TRANSFERS: [&str; 12] = [
    "EagerShort",
    "EagerContig",
    "EagerIsend",
    "Eager",
    "EagerSync",
    "EagerSync0",
    "Rndv",
    "ReceivedEagerShort",
    "ReceivedEager",
    "ReceivedEagerSync",
    "ReceivedReady",
    "ReceivedRndv",
];

pub enum Message {
    Transfer(Transfer),
    /// The arguments of the device's open send or receive.
    Arguments(Envelope),
    /// The open call returns an error of this class.
    Error(u8),
}

/// What MPI matches on. A wildcard is `None`.
#[derive(Clone, Copy)]
pub struct Envelope {
    /// The peer's rank in the communicator.
    pub rank: Option<u32>,
    pub tag: Option<i32>,
    pub context: u32,
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub name: &'static str,
    pub is_arrival: bool,
    pub envelope: Envelope,
    pub bytes: u64,
}

impl Envelope {
    /// Whether the transfer is part of a collective, which uses MPICH's own tags.
    pub fn is_collective(self) -> bool {
        self.context % 2 == 1
    }

    /// The low four bits tell a communicator's parts apart, such as its ranks on one node.
    pub fn is_within_world(self) -> bool {
        self.context < 16
    }

    /// The peer's world rank. Ranks in other communicators cannot be translated.
    pub fn peer(self) -> Option<u32> {
        self.rank.filter(|_| self.context <= 1)
    }

    pub fn admits(self, arrival: Self) -> bool {
        self.context == arrival.context
            && (self.rank.is_none() || self.rank == arrival.rank)
            && (self.tag.is_none() || self.tag == arrival.tag)
    }
}

#[inline]
pub fn parse(text: &[u8]) -> Option<Message> {
    let mut scan = Scan(text);
    match text.first()? {
        b'E' | b'R' => transfer(scan).map(Message::Transfer),
        b'r' => {
            let rank = field(&mut scan, "rank=")?.try_into().ok();
            let tag = tag(field(&mut scan, ", tag=")?);
            let context = field(&mut scan, ", context=")?.try_into().ok()?;
            Some(Message::Arguments(Envelope { rank, tag, context }))
        }
        b'M' => {
            scan.literal("MPIR_Err_return_")?;
            scan.past("errcode=")?;
            Some(Message::Error((scan.signed::<i64>()? & 0x7f) as u8))
        }
        _ => None,
    }
}

fn transfer(mut scan: Scan<'_>) -> Option<Transfer> {
    let word = scan.take_while(|byte| byte.is_ascii_alphanumeric());
    let name = *TRANSFERS.iter().find(|name| name.as_bytes() == word)?;
    scan.literal(": vc=")?;
    scan.take_while(|byte| byte != b',');
    let tag = tag(field(&mut scan, ", tag=")?);
    let context = field(&mut scan, ", context=")?.try_into().ok()?;
    // For an arrival, `dest` is the sender.
    let rank = field(&mut scan, ", dest=")?.try_into().ok();
    let bytes = field(&mut scan, ", datasz=")?.try_into().ok()?;
    let envelope = Envelope { rank, tag, context };
    Some(Transfer { name, is_arrival: name.starts_with("Received"), envelope, bytes })
}

fn field(scan: &mut Scan<'_>, label: &str) -> Option<i64> {
    scan.literal(label)?;
    scan.signed()
}

fn tag(number: i64) -> Option<i32> {
    number.try_into().ok().filter(|tag| *tag >= 0)
}

/// Error classes beyond the table are rare, and are shown by their numbers.
pub fn error_type(class: u8) -> String {
    match MPICH_ERRORS.split(' ').nth(usize::from(class).wrapping_sub(1)) {
        Some(name) => format!("MPI_ERR_{name}"),
        None => class.to_string(),
    }
}
