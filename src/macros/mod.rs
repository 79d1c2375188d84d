//! Macros for the authors of runtimes. Each is a `tracing` event or span behind a test of the masks.

mod gate;
mod source_line;

pub use source_line::{FrozenSourceLine, source_line};

use crate::buffer::masks::{self, Which};

/// What the macros expand to. It is not for programs, and may change.
pub mod expansion {
    pub use super::gate::{Gate, runtimes};
    pub use super::source_line::{freeze, set};
    pub use tracing;

    /// A constant, so that the compiler removes the macros and still checks their arguments.
    pub const ON: bool = cfg!(not(feature = "macros-off"));

    /// Converts to nanoseconds, saturating after five centuries.
    #[inline]
    pub fn nanoseconds(time: std::time::Duration) -> u64 {
        time.as_nanos().try_into().unwrap_or(u64::MAX)
    }
}

/// Says what is wrong with a mask, and what is accepted.
#[derive(Clone, Debug)]
pub struct MaskError(String);

impl std::fmt::Display for MaskError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for MaskError {}

/// The mask of what becomes spans.
pub fn mask() -> String {
    masks::get(Which::Spans)
}

/// The mask of what is counted.
pub fn stats_mask() -> String {
    masks::get(Which::Statistics)
}

/// Sets the mask of what becomes spans, such as `all,-gasnet:L`, for the whole process.
pub fn set_mask(mask: &str) -> Result<(), MaskError> {
    masks::set(Which::Spans, mask).map_err(MaskError)
}

/// Sets the mask of what is counted, for the whole process.
pub fn set_stats_mask(mask: &str) -> Result<(), MaskError> {
    masks::set(Which::Statistics, mask).map_err(MaskError)
}

/// Counts an event. It takes the runtime, its class, the event's name, and any `tracing` fields.
///
/// The runtime is `gasnet`, `mpich`, `gasp`, `picl` or `mpi`. Class and name are constants. While both
/// masks exclude the event, nothing else is evaluated.
///
/// ```
/// rankspan::count!(gasnet, "X", "AMPOLL");
/// rankspan::count!(gasnet, "A", "AMREQUEST_SHORT", peer = 3);
/// ```
#[macro_export]
macro_rules! count {
    ($runtime:ident, $class:expr, $name:expr $(, $($fields:tt)*)?) => {
        if $crate::__admits!($runtime, $class, $name, INFO, true) {
            $crate::__emit!(event, $runtime, $class, INFO, [], op = $name, $($($fields)*)?);
        }
    };
}

/// Like [`count!`], with a size whose sum, minimum and maximum are kept.
///
/// ```
/// rankspan::value!(gasnet, "P", "PUT_NB", 512, peer = 1);
/// ```
#[macro_export]
macro_rules! value {
    ($runtime:ident, $class:expr, $name:expr, $value:expr $(, $($fields:tt)*)?) => {
        $crate::count!($runtime, $class, $name, bytes = $value, $($($fields)*)?)
    };
}

/// Like [`count!`], with the [`Duration`](std::time::Duration) of something that has just ended.
///
/// ```
/// let began = std::time::Instant::now();
/// rankspan::time!(gasnet, "S", "WAIT_SYNCNB", began.elapsed());
/// ```
#[macro_export]
macro_rules! time {
    ($runtime:ident, $class:expr, $name:expr, $time:expr $(, $($fields:tt)*)?) => {
        $crate::count!(
            $runtime, $class, $name,
            rankspan.elapsed_ns = $crate::__expansion::nanoseconds($time), $($($fields)*)?
        )
    };
}

/// Formats a message in a class, at the level `INFO`, `DEBUG` or `TRACE`. It is not counted.
///
/// ```
/// rankspan::message!(mpich, "CH3", DEBUG, "connected to rank {}", 2);
/// ```
#[macro_export]
macro_rules! message {
    ($runtime:ident, $class:expr, $level:ident, $($format:tt)+) => {
        if $crate::__admits!($runtime, $class, $class, $level, false) {
            $crate::__emit!(event, $runtime, $class, $level, [], rankspan.note = true, $($format)+);
        }
    };
}

/// Enters a function of the runtime, and gives a guard that leaves it. See [`count!`] for the arguments.
///
/// ```
/// let _function = rankspan::function!(mpich, "PT2PT", "MPID_Send", peer = 1, tag = 7);
/// ```
#[macro_export]
macro_rules! function {
    ($runtime:ident, $class:expr, $name:expr $(, $($fields:tt)*)?) => {
        if $crate::__admits!($runtime, $class, $name, INFO, true) {
            ::core::option::Option::Some(
                $crate::__emit!(span, $runtime, $class, INFO, [$name,], $($($fields)*)?).entered(),
            )
        } else {
            ::core::option::Option::None
        }
    };
}

/// Sets the line of the user's program that this thread's further events belong to.
///
/// ```
/// rankspan::set_source_line!("heat.upc", 42);
/// ```
#[macro_export]
macro_rules! set_source_line {
    ($file:expr, $line:expr $(,)?) => {
        if $crate::__expansion::ON {
            $crate::__expansion::set($file, $line);
        }
    };
}

/// Has this thread ignore [`set_source_line!`] until the [`FrozenSourceLine`] that it gives is dropped.
#[macro_export]
macro_rules! freeze_source_line {
    () => {
        $crate::__expansion::freeze()
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __admits {
    ($runtime:ident, $class:expr, $name:expr, $level:ident, $counted:literal) => {
        $crate::__expansion::ON && {
            use $crate::__expansion::{Gate, runtimes, tracing::Level};
            static GATE: Gate =
                Gate::new(runtimes::$runtime, $class, $name, Level::$level, $counted);
            GATE.is_open()
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __emit {
    ($kind:ident, $runtime:ident, $class:expr, $level:ident, [$($name:tt)*], $($fields:tt)*) => {{
        let (file, line) = $crate::source_line().unzip();
        $crate::__expansion::tracing::$kind!(
            target: ::core::stringify!($runtime), $crate::__expansion::tracing::Level::$level, $($name)*
            class = $class, file = file, line = line, $($fields)*
        )
    }};
}
