//! What the exporter's caller chooses: where the data goes, and whether its source can wait.

use super::endpoint::Endpoints;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Destination {
    pub endpoints: Endpoints,
    /// Takes a signal that has no endpoint, and whatever could not be delivered. Without a folder
    /// nothing is exported.
    pub folder: Option<PathBuf>,
    /// The folder also gets what was delivered.
    pub full_copy: bool,
    /// The most bytes that this exporter keeps in the folder.
    pub limit: Option<u64>,
    /// The folder of node_exporter's textfile collector, which gets what an endpoint would.
    pub textfile: Option<PathBuf>,
}

/// What to do when the endpoint or the folder is slower than the source.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The source is a file, and can wait.
    Wait,
    /// The source is a file that a running job writes. It can wait, but the job needs the disk too.
    Follow,
    /// The source is a running job, and never waits.
    Live,
    /// The source is a running job with `--when-full wait`. It waits for a folder that makes progress.
    Lossless,
}

/// Where some metrics go.
#[derive(Clone, Copy, PartialEq)]
pub enum MetricsTarget {
    Both,
    /// The folder gets the metrics even if no full copy was asked for.
    Folder,
    /// The folder gets the metrics only if they cannot be delivered.
    Endpoint,
}

impl Pace {
    pub(super) fn is_live(self) -> bool {
        matches!(self, Self::Live | Self::Lossless)
    }

    /// The folder counts as hung when one file operation has taken this long. `None` waits for ever.
    pub(super) fn folder_timeout(self) -> Option<Duration> {
        match self {
            Self::Wait | Self::Follow => None,
            // `run` waits ten seconds for an agent that does nothing.
            Self::Live => Some(Duration::from_secs(7)),
            Self::Lossless => Some(Duration::from_secs(60)),
        }
    }
}

impl MetricsTarget {
    pub(super) const ALL: [Self; 3] = [Self::Both, Self::Folder, Self::Endpoint];
}
