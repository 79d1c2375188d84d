//! The closed sets of names that all runtimes are mapped to.

/// An enum whose values have a public name, and a number in the shared buffer. Add at the end only.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $set:ident { $($value:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum $set { $($value,)* }

        impl $set {
            pub const ALL: &[Self] = &[$(Self::$value,)*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$value => $name,)* }
            }

            /// Finds a value by its name, in any letter case.
            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name().eq_ignore_ascii_case(name))
            }

            #[allow(dead_code, reason = "not every set is stored in the buffer")]
            pub fn numbered(number: u8) -> Option<Self> {
                Self::ALL.get(usize::from(number)).copied()
            }

            /// Every name, for a message that lists what is accepted.
            #[allow(dead_code, reason = "not every set is typed by users")]
            pub fn listed() -> String {
                [$($name,)*].join(", ")
            }
        }

        impl std::fmt::Display for $set {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.write_str(self.name())
            }
        }
    };
}

vocabulary! {
    /// What an operation does, whichever runtime it belongs to.
    Category {
        P2p = "p2p",
        Get = "get",
        Put = "put",
        Atomic = "atomic",
        Sync = "sync",
        Collective = "collective",
        Barrier = "barrier",
        Lock = "lock",
        Am = "am",
        Progress = "progress",
        Comm = "comm",
        Datatype = "datatype",
        Memory = "memory",
        Io = "io",
        Transport = "transport",
        Lifecycle = "lifecycle",
        Error = "error",
        Internal = "internal",
        User = "user",
    }
}

vocabulary! {
    /// The runtime that an operation belongs to.
    Runtime {
        App = "app",
        Mpi = "mpi",
        Mpich = "mpich",
        Gasnet = "gasnet",
        Upc = "upc",
        Titanium = "titanium",
        Caf = "caf",
        Shmem = "shmem",
        Picl = "picl",
        OpenMp = "openmp",
        Kokkos = "kokkos",
    }
}

vocabulary! {
    /// How much detail becomes spans. These are MPICH's three levels.
    Level {
        Terse = "terse",
        Typical = "typical",
        Verbose = "verbose",
    }
}

vocabulary! {
    /// What a rank does when its ring is full.
    WhenFull {
        Overwrite = "overwrite",
        Wait = "wait",
    }
}

vocabulary! {
    /// Whether an endpoint gets a series for each rank or for each node.
    SeriesBy {
        Auto = "auto",
        Rank = "rank",
        Node = "node",
    }
}

/// Which way a payload moves, seen from the rank that records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Direction {
    Transmit,
    Receive,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Transmit, Self::Receive];

    /// The name of the same direction for a file.
    pub fn disk_name(self) -> &'static str {
        match self {
            Self::Transmit => "write",
            Self::Receive => "read",
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Transmit => "transmit",
            Self::Receive => "receive",
        }
    }
}

impl std::str::FromStr for WhenFull {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::named(text.trim()).ok_or_else(|| format!("`{text}` is not one of {}", Self::listed()))
    }
}

impl std::str::FromStr for SeriesBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::named(text.trim()).ok_or_else(|| format!("`{text}` is not one of {}", Self::listed()))
    }
}

impl std::str::FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "0" => Ok(Self::Terse),
            "50" => Ok(Self::Typical),
            "99" => Ok(Self::Verbose),
            name => Self::named(name)
                .ok_or_else(|| format!("`{name}` is not a level; use one of {}", Self::listed())),
        }
    }
}

vocabulary! {
    /// What a rank's driving thread spends its time on. The classes add up to the rank's wall time.
    TimeClass {
        Startup = "startup",
        Code = "code",
        CpuWait = "cpu_wait",
        Files = "files",
        Blocked = "blocked",
        Unknown = "unknown",
        Runtime = "runtime",
        RuntimeCpuWait = "runtime_cpu_wait",
        Shutdown = "shutdown",
    }
}
