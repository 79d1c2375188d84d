//! GASNet's operations, with the letter and the form of each one's line.
//!
//! Two torn lines can join into one that looks right, so only these names become spans and series.

use rustc_hash::FxHashMap;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// `sz = 8,  peer = TM0:1`. Vector transfers and collectives name no peer.
    Sized,
    Atomic,
    /// `waittime = 2.5us`: a duration that ends at the line's time.
    Timed,
    /// Like `Timed`, but the time was the program's own: a lock being held, or work within a split
    /// barrier.
    Interval,
    /// `success = 1`
    Tried,
    /// Nothing on the line matters.
    Bare,
    /// GASNet's statistics do not count the operation, so rankspan does not either.
    Uncounted,
    Send,
    Prepare,
    Commit,
    Handler,
    BarrierNotify,
    /// The barrier's first line opens it, and the second has the duration.
    Barrier,
    /// The operation appears only in statistics.
    StatisticsOnly,
}

#[derive(Debug)]
pub struct Operation {
    pub name: String,
    pub letter: &'static str,
    pub form: Form,
}

/// Each family stands for all names that are made of one part from each of its lists.
const FAMILIES: &[(&str, Form, &[&[&str]])] = &[
    ("G", Form::Sized, &[&["GET"], MODES, &["", "_BULK", "_VAL"], &["", "_LOCAL"]]),
    ("P", Form::Sized, &[&["PUT"], MODES, &["", "_BULK", "_VAL"], &["", "_LOCAL"]]),
    ("P", Form::Sized, &[&["MEMSET"], MODES, &["", "_LOCAL"]]),
    ("G", Form::Sized, &[&["GETV", "GETI", "GETS"], MODES, &["_BULK"]]),
    ("P", Form::Sized, &[&["PUTV", "PUTI", "PUTS"], MODES, &["_BULK"]]),
    (
        "R",
        Form::Atomic,
        &[&["RATOMIC_NB", "RATOMIC_NBI"], &["_I32", "_U32", "_I64", "_U64", "_FLT", "_DBL"]],
    ),
    ("S", Form::Timed, &[&["WAIT_SYNCNB"], &["", "_ALL", "_SOME", "_VALGET"]]),
    ("S", Form::Timed, &[&["WAIT_SYNCNBI"], IMPLICIT]),
    ("S", Form::Tried, &[&["TEST_SYNCNB", "TRY_SYNCNB"], SETS, &["", "_NP"]]),
    ("S", Form::Tried, &[&["TEST_SYNCNBI", "TRY_SYNCNBI"], IMPLICIT]),
    ("S", Form::Uncounted, &[&["BEGIN_NBI_ACCESSREGION"]]),
    ("S", Form::Bare, &[&["END_NBI_ACCESSREGION"]]),
    ("W", Form::Sized, &[&["COLL_"], COLLECTIVES, &["", "_M"], &["", "_NB"]]),
    ("W", Form::Timed, &[&["COLL_WAIT_SYNC"], SETS]),
    ("W", Form::Tried, &[&["COLL_TRY_SYNC"], SETS]),
    ("B", Form::BarrierNotify, &[&["BARRIER_NOTIFY"]]),
    ("B", Form::Interval, &[&["BARRIER_NOTIFYWAIT"]]),
    ("B", Form::Timed, &[&["BARRIER_WAIT"]]),
    ("B", Form::Tried, &[&["BARRIER_TRY"]]),
    ("B", Form::Barrier, &[&["BARRIER"]]),
    // This operation's interval counts from the last notify of any barrier, and so means nothing.
    ("B", Form::Bare, &[&["BARRIER_ASYNC_COMPLETION", "COLL_BARRIER", "COLL_BARRIER_NB"]]),
    ("L", Form::Timed, &[&["HSL_LOCK"]]),
    ("L", Form::Interval, &[&["HSL_UNLOCK"]]),
    ("L", Form::Tried, &[&["HSL_TRYLOCK"]]),
    ("A", Form::Send, &[&["AMREQUEST", "AMREPLY"], &["_SHORT", "_MEDIUM", "_LONG", "_LONGASYNC"]]),
    (
        "A",
        Form::Handler,
        &[&["AMREQUEST", "AMREPLY"], &["_SHORT", "_MEDIUM", "_LONG"], &["_HANDLER"]],
    ),
    ("A", Form::Prepare, &[&["PREP"], NEGOTIATED]),
    ("A", Form::Commit, &[&["COMMIT"], NEGOTIATED]),
    ("A", Form::Bare, &[&["CANCEL"], NEGOTIATED]),
    ("X", Form::Bare, &[&["AMPOLL"]]),
    ("I", Form::StatisticsOnly, &[&["GASNET_MALLOC", "GASNET_FREE"]]),
];

const MODES: &[&str] = &["", "_NB", "_NBI"];
const SETS: &[&str] = &["", "_ALL", "_SOME"];
const IMPLICIT: &[&str] = &["", "_ALL", "_GETS", "_PUTS"];
const NEGOTIATED: &[&str] = &["_REQUEST_MEDIUM", "_REQUEST_LONG", "_REPLY_MEDIUM", "_REPLY_LONG"];
const COLLECTIVES: &[&str] =
    &["BROADCAST", "SCATTER", "GATHER", "GATHER_ALL", "EXCHANGE", "REDUCE", "REDUCE_ALL", "SCAN"];

static OPERATIONS: LazyLock<FxHashMap<Box<[u8]>, Operation>> = LazyLock::new(|| {
    let mut operations = FxHashMap::default();
    for &(letter, form, lists) in FAMILIES {
        let join = |names: Vec<String>, parts: &&[&str]| {
            names
                .iter()
                .flat_map(|name| parts.iter().map(move |part| format!("{name}{part}")))
                .collect()
        };
        for name in lists.iter().fold(vec![String::new()], join) {
            operations.insert(name.as_bytes().into(), Operation { name, letter, form });
        }
    }
    operations
});

#[inline(always)]
pub fn named(name: &[u8]) -> Option<&'static Operation> {
    OPERATIONS.get(name)
}

/// Uses a table, since this is called for every byte of every name.
#[inline(always)]
pub fn is_name_byte(byte: u8) -> bool {
    const NAME_BYTES: u128 = 0x3ff << b'0' | 0x3ff_ffff << b'A' | 1 << b'_';
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < 128 {
            table[byte] = NAME_BYTES >> byte & 1 != 0;
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}
