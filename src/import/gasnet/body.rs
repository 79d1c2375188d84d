//! Parses the part of an operation's line that follows its category letter.

use super::heads::Head;
use super::operations::{self, Form, Operation};
use super::teams::Member;
use crate::import::scan::Scan;

/// Handlers below this number are GASNet's own. Their messages carry puts, gets and collectives.
const FIRST_CLIENT_HANDLER: u32 = 128;

pub enum Body<'a> {
    Sized {
        bytes: Option<u64>,
    },
    Atomic {
        opcode: &'a str,
    },
    Timed {
        ns: u64,
    },
    Interval {
        ns: u64,
    },
    Tried {
        success: bool,
    },
    Bare,
    Send(Message),
    /// The first of a prepare's two lines, the only one with the peer.
    PrepareCall,
    PrepareReturn {
        bytes: Option<u64>,
    },
    Commit(Message),
    HandlerStart(Message),
    HandlerName(&'a [u8]),
    HandlerEnd,
    BarrierStart,
}

#[derive(Clone, Copy)]
pub struct Message {
    pub handler: u32,
    pub bytes: Option<u64>,
}

impl Message {
    pub fn is_internal(self) -> bool {
        self.handler < FIRST_CLIENT_HANDLER
    }
}

pub struct Parsed<'a> {
    pub operation: &'static Operation,
    pub body: Body<'a>,
    pub peer: Option<Member>,
}

/// `rest` is the line from its head on. `None` for free text, and for a truncated line.
#[inline(always)]
pub fn parse<'a>(head: &Head, rest: &'a [u8]) -> Option<Parsed<'a>> {
    let (letter, mut scan) = (head.letter, Scan(&rest[head.name_end..]));
    let Some(operation) = head.operation else {
        return older_team_barrier(Scan(&rest[head.text_start..]));
    };
    // GASNet-1 files its polls under I.
    if letter != operation.letter.as_bytes()[0] && !(letter == b'I' && operation.letter == "X") {
        return None;
    }
    let mut peer = None;
    let body = match operation.form {
        Form::Bare | Form::Uncounted => {
            (scan.0.is_empty() || scan.accept(": ")).then_some(Body::Bare)?
        }
        Form::BarrierNotify => scan.literal("(team=").map(|()| Body::Bare)?,
        Form::Barrier if scan.accept("(team=") => Body::BarrierStart,
        Form::StatisticsOnly => return None,
        form => {
            scan.literal(": ")?;
            arguments(form, scan, &mut peer)?
        }
    };
    Some(Parsed { operation, body, peer })
}

#[inline(always)]
fn arguments<'a>(form: Form, mut scan: Scan<'a>, peer: &mut Option<Member>) -> Option<Body<'a>> {
    Some(match form {
        Form::Sized => {
            // Older releases give a reduction's size in elements.
            let is_bytes =
                scan.accept("sz =") || scan.accept("bytes =") || scan.literal("cnt =").is_none();
            let size = scan.spaces().number()?;
            if scan.accept(",") {
                (scan.spaces().accept("peer = ") || scan.accept("node = ")).then_some(())?;
                *peer = Some(Member::parse(&mut scan)?);
            }
            scan.end()?;
            Body::Sized { bytes: is_bytes.then_some(size) }
        }
        Form::Atomic => {
            let opcode = str::from_utf8(scan.take_while(operations::is_name_byte)).ok()?;
            scan.past("(")?;
            *peer = Some(Member::parse(&mut scan)?);
            Body::Atomic { opcode }
        }
        Form::Timed | Form::Barrier => Body::Timed { ns: microseconds(scan)? },
        Form::Interval => Body::Interval { ns: microseconds(scan)? },
        Form::Tried => {
            scan.literal("success =")?;
            let success = scan.spaces().number::<u32>()? != 0;
            scan.end().map(|()| Body::Tried { success })?
        }
        Form::Prepare if scan.accept("return") => {
            Body::PrepareReturn { bytes: scan.past("Size=").and_then(|_| scan.number()) }
        }
        Form::Prepare | Form::Send => {
            scan.literal("dest=")?;
            *peer = Some(Member::parse(&mut scan)?);
            if form == Form::Send { Body::Send(message(scan)?) } else { Body::PrepareCall }
        }
        Form::Commit => Body::Commit(message(scan)?),
        Form::Handler if scan.accept("handler execution complete") => Body::HandlerEnd,
        Form::Handler if scan.accept("handler: name='") => {
            Body::HandlerName(scan.past("' fnptr=")?)
        }
        Form::Handler => {
            scan.past("src=")?;
            *peer = Some(Member::parse(&mut scan)?);
            Body::HandlerStart(message(scan)?)
        }
        Form::Bare | Form::Uncounted | Form::BarrierNotify | Form::StatisticsOnly => return None,
    })
}

#[inline(always)]
fn microseconds(mut scan: Scan<'_>) -> Option<u64> {
    scan.past("=")?;
    let ns = scan.spaces().fixed::<3>()?;
    scan.literal("us")?;
    scan.end().map(|()| ns)
}

/// The arguments that follow are the application's data, and are not read.
#[inline(always)]
fn message(mut scan: Scan<'_>) -> Option<Message> {
    scan.spaces().literal("handler=")?;
    let handler = scan.number()?;
    let mut fixed = Scan(scan.past("args:")?);
    Some(Message { handler, bytes: fixed.past("nbytes=").and_then(|_| fixed.number()) })
}

/// Parses operations that had no counter before GASNet 2022.9, and were logged as free text.
#[cold]
fn older_team_barrier(mut text: Scan<'_>) -> Option<Parsed<'_>> {
    let name: &[u8] = if text.accept("Non-blocking Barrier: ") {
        b"COLL_BARRIER_NB"
    } else {
        text.literal("Blocking Barrier: ").map(|()| b"COLL_BARRIER")?
    };
    Some(Parsed { operation: operations::named(name)?, body: Body::Bare, peer: None })
}
