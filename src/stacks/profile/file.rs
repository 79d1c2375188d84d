//! A profile as the content of a `stacks-*.json.gz` file in the output folder.

use super::StackProfile;
use anyhow::{Result, bail};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use std::io::{BufWriter, Read};

const FORMAT: u32 = 1;
/// No profile of ours comes near this.
const LARGEST_JSON: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct File<P> {
    format: u32,
    run: String,
    profile: P,
}

impl StackProfile {
    pub fn encode(&self, run: &str) -> Vec<u8> {
        let mut out = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(2)));
        let written = serde_json::to_writer(
            &mut out,
            &File { format: FORMAT, run: run.into(), profile: self },
        );
        let bytes = written.ok().and_then(|()| out.into_inner().ok()?.finish().ok());
        bytes.expect("bug: writing to memory cannot fail")
    }

    /// `None` if it is another run's.
    pub fn decode(bytes: &[u8], run: &str) -> Result<Option<Self>> {
        let mut json = Vec::new();
        GzDecoder::new(bytes).take(LARGEST_JSON).read_to_end(&mut json)?;
        let head: File<serde::de::IgnoredAny> = serde_json::from_slice(&json)?;
        if head.format > FORMAT {
            bail!(
                "it has format {}, and this rankspan reads up to {FORMAT}; install a newer one",
                head.format
            );
        }
        Ok((head.run == run)
            .then(|| serde_json::from_slice::<File<Self>>(&json))
            .transpose()?
            .map(|file| file.profile))
    }
}
