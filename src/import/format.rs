//! The formats that can be imported.

use super::parser::{FormatMatch, Parser};
use super::{gasnet, mpich, otf2, picl, rlog};
use crate::model::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// GASNet-1 and GASNet-EX trace and statistics files
    Gasnet,
    /// The debug log of MPICH
    Mpich,
    /// MPICH's binary .irlog and .rlog files
    Rlog,
    /// PICL 2.0 and MPICL trace files
    Picl,
    /// OTF2 archives, as Score-P and EZTrace write them
    Otf2,
}

impl Format {
    pub const ALL: [Self; 5] = [Self::Gasnet, Self::Mpich, Self::Rlog, Self::Picl, Self::Otf2];

    /// The first format that the bytes match well enough. If one is `given`, only that is tried.
    pub fn find(bytes: &[u8], given: Option<Self>, enough: FormatMatch) -> Option<Self> {
        let mut allowed = Self::ALL.into_iter().filter(|it| given.is_none_or(|given| given == *it));
        allowed.find(|format| format.detect(bytes) >= enough)
    }

    pub fn detect(self, bytes: &[u8]) -> FormatMatch {
        match self {
            Self::Gasnet => gasnet::detect(bytes),
            Self::Mpich => mpich::detect(bytes),
            Self::Rlog => rlog::detect(bytes),
            Self::Picl => picl::detect(bytes),
            Self::Otf2 => otf2::detect(bytes),
        }
    }

    /// Describes the accepted formats, for the message that refuses a file.
    pub fn all_expected(given: Option<Self>) -> String {
        match given {
            Some(format) => format!("expected {}", format.expected()),
            None => format!(
                "expected {}, within the first 4 MiB (--format searches a whole file)",
                Self::ALL.map(Self::expected).join(", or ")
            ),
        }
    }

    fn expected(self) -> &'static str {
        match self {
            Self::Gasnet => gasnet::EXPECTED,
            Self::Mpich => mpich::EXPECTED,
            Self::Rlog => rlog::EXPECTED,
            Self::Picl => picl::EXPECTED,
            Self::Otf2 => otf2::EXPECTED,
        }
    }

    /// `now` dates a recording that does not say when it was made.
    pub fn parser(self, now: u64, settings: &Settings) -> Box<dyn Parser> {
        match self {
            Self::Gasnet => Box::new(gasnet::Parser::new(now, settings)),
            Self::Mpich => Box::new(mpich::Parser::new(now, settings)),
            Self::Rlog => Box::new(rlog::Parser::new(now, settings)),
            Self::Picl => Box::new(picl::Parser::new(now)),
            Self::Otf2 => Box::new(otf2::Parser::new(now)),
        }
    }
}
