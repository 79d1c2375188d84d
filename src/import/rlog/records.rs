//! The records that both kinds of file are made of. Their numbers are in the writer's byte order.

pub const STATE_BYTES: usize = 72;
pub const EVENT_BYTES: usize = 32;
pub const HALF_ARROW_BYTES: usize = 32;
pub const ARROW_BYTES: usize = 40;

#[derive(Clone, Copy)]
pub enum ByteOrder {
    Little,
    Big,
}

/// A complete call. Its times are nanoseconds of its rank's clock.
#[derive(Clone, Copy)]
pub struct Event {
    pub rank: u32,
    pub state: i32,
    pub is_outermost: bool,
    pub start: u64,
    pub end: u64,
}

/// One end of a message, as the call's arguments give it. A negative peer or tag is a wildcard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MessageEnd {
    pub time: u64,
    pub rank: u32,
    pub receives: bool,
    pub peer: i32,
    pub tag: i32,
    /// The message's length, in elements of an unknown type.
    pub count: i32,
}

impl ByteOrder {
    /// The 32-bit number at this index. Past the end it is -1, which is no valid length or rank.
    #[inline]
    pub fn integer(self, bytes: &[u8], place: usize) -> i32 {
        bytes.as_chunks().0.get(place).map_or(-1, |&word| match self {
            Self::Little => i32::from_le_bytes(word),
            Self::Big => i32::from_be_bytes(word),
        })
    }

    #[inline]
    fn time(self, bytes: &[u8], place: usize) -> Option<u64> {
        let word = *bytes.as_chunks().0.get(place)?;
        let seconds = match self {
            Self::Little => f64::from_le_bytes(word),
            Self::Big => f64::from_be_bytes(word),
        };
        // No job lasts three years.
        (0.0..1e8).contains(&seconds).then_some((seconds * 1e9) as i64 as u64)
    }

    /// Parses a state's id and name.
    pub fn state(self, bytes: &[u8]) -> (i32, String) {
        let name = bytes.get(32..).unwrap_or_default().split(|&byte| byte == 0).next();
        (self.integer(bytes, 0), String::from_utf8_lossy(name.unwrap_or_default()).into_owned())
    }

    #[inline]
    pub fn event(self, bytes: &[u8]) -> Option<Event> {
        let (start, end) = (self.time(bytes, 2)?, self.time(bytes, 3)?);
        let (rank, state) = (self.integer(bytes, 0).try_into().ok()?, self.integer(bytes, 1));
        Some(Event { rank, state, is_outermost: self.integer(bytes, 3) == 0, start, end })
    }

    #[inline]
    pub fn half_arrow(self, bytes: &[u8]) -> Option<MessageEnd> {
        let [side, rank, peer, tag, count] =
            [0, 1, 2, 3, 4].map(|place| self.integer(bytes, place));
        let (time, rank) = (self.time(bytes, 3)?, rank.try_into().ok()?);
        Some(MessageEnd { time, rank, receives: side == 0, peer, tag, count })
    }

    /// Parses an arrow's send and receive.
    pub fn arrow(self, bytes: &[u8]) -> Option<[MessageEnd; 2]> {
        let [from, to, tag, count, backward] =
            [0, 1, 2, 3, 4].map(|place| self.integer(bytes, place));
        let (earlier, later) = (self.time(bytes, 3)?, self.time(bytes, 4)?);
        let (sent, received) = if backward == 0 { (earlier, later) } else { (later, earlier) };
        Some([
            MessageEnd {
                time: sent,
                rank: from.try_into().ok()?,
                receives: false,
                peer: to,
                tag,
                count,
            },
            MessageEnd {
                time: received,
                rank: to.try_into().ok()?,
                receives: true,
                peer: from,
                tag,
                count,
            },
        ])
    }
}
