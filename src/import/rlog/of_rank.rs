//! An `.irlog` file: one rank's records, as they were written.

use super::RECORDS_PER_BATCH;
use super::ranks::Ranks;
use super::records::{ByteOrder, EVENT_BYTES, HALF_ARROW_BYTES, STATE_BYTES};
use crate::import::input::Input;
use crate::import::parser::ReadPosition;
use anyhow::{Result, ensure};

/// A record begins with its type and its length, which includes these two.
const HEAD_BYTES: usize = 8;
/// No known record has more than 80 bytes.
const LONGEST_RECORD: usize = 4096;

const END: i32 = 1;
const EVENT: i32 = 2;
const HALF_ARROW: i32 = 4;
const STATE: i32 = 5;

pub struct RankFile {
    order: ByteOrder,
    wants_arrows: bool,
    offset: u64,
    /// The rank of the file's first record. A record of another rank is damaged.
    rank: Option<u32>,
    reached: ReadPosition,
    pub has_ended: bool,
}

impl RankFile {
    pub fn new(order: ByteOrder, wants_arrows: bool) -> Self {
        Self {
            order,
            wants_arrows,
            offset: 0,
            rank: None,
            reached: ReadPosition::default(),
            has_ended: false,
        }
    }

    pub fn parse_next(
        &mut self,
        input: &mut Input,
        ranks: &mut Ranks,
    ) -> Result<Option<ReadPosition>> {
        let (order, number, knew_rank) = (self.order, input.number, self.rank.is_some());
        for _ in 0..RECORDS_PER_BATCH {
            let Some(head) = input.peek_bytes(HEAD_BYTES) else { return Ok(None) };
            let (kind, stated) = (order.integer(head, 0), order.integer(head, 1));
            let length = usize::try_from(stated).unwrap_or(0);
            let is_possible = match kind {
                EVENT => length == HEAD_BYTES + EVENT_BYTES,
                HALF_ARROW => length == HEAD_BYTES + HALF_ARROW_BYTES,
                STATE => length == HEAD_BYTES + STATE_BYTES,
                _ => (HEAD_BYTES..=LONGEST_RECORD).contains(&length),
            };
            ensure!(
                is_possible,
                "the record at byte {} cannot be {stated} bytes long; cut the file there to import what comes before",
                self.offset
            );
            self.has_ended = kind == END;
            let Some(record) = input.peek_bytes(length) else { return Ok(None) };
            let (body, mut is_own) =
                (&record[HEAD_BYTES..], |rank| *self.rank.get_or_insert(rank) == rank);
            match kind {
                EVENT => {
                    let event = order.event(body).filter(|event| is_own(event.rank));
                    self.reached = ranks.take_event(number, event).unwrap_or(self.reached);
                }
                HALF_ARROW if self.wants_arrows => match order.half_arrow(body) {
                    Some(half) if is_own(half.rank) => ranks.take_half(number, half),
                    _ => ranks.invalid += 1,
                },
                STATE => ranks.name_state(order.state(body)),
                _ => {}
            }
            input.consume_bytes(length);
            self.offset += length as u64;
            // Each file is read until its rank is known before any goes on.
            if kind == EVENT && !knew_rank {
                break;
            }
        }
        Ok(Some(self.reached))
    }
}
