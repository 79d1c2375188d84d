//! The libraries and sources that this binary carries.

use crate::model::hash;

macro_rules! files {
    ($folder:expr, $($name:literal),*) => {
        [$(($name, include_bytes!(concat!($folder, "/", $name)))),*]
    };
}

pub const LIBRARIES: [(&str, &[u8]); 3] =
    files!(env!("OUT_DIR"), "librankspan.a", "librankspan_gasp.a", "librankspan_link.so");
pub const SOURCES: [(&str, &[u8]); 3] =
    files!("../../include", "rankspan.h", "rankspan.f90", "rankspan_upc.upc");

pub const PROBE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librankspan.so"));

/// Names the folder that they are unpacked in. The other libraries change only with the probe.
pub fn content_hash() -> u64 {
    let add = |state, (_, content): &(&str, &[u8])| hash::mix(state, hash::bytes(content));
    SOURCES.iter().fold(hash::bytes(PROBE), add)
}
