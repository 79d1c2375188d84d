//! Reads an output folder without rankspan's own reader.

use serde_json::Value;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

/// By name. A folder that does not exist has none.
pub fn files(folder: &Path) -> BTreeSet<PathBuf> {
    folder.read_dir().into_iter().flatten().map(|file| file.unwrap().path()).collect()
}

pub fn bytes(folder: &Path) -> u64 {
    files(folder).iter().map(|file| file.metadata().unwrap().len()).sum()
}

/// A last line that is still being written is left out.
pub fn requests(folder: &Path) -> Vec<Value> {
    let mut requests = Vec::new();
    for path in files(folder) {
        // A running agent may remove or rename the file.
        let (stored, mut text) = (std::fs::read(&path).unwrap_or_default(), Vec::new());
        if path.to_string_lossy().ends_with(".jsonl.gz") {
            let _ = flate2::read::MultiGzDecoder::new(&stored[..]).read_to_end(&mut text);
        } else if path.extension() == Some("jsonl".as_ref()) {
            text = stored;
        }
        let lines =
            text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        requests.extend(lines.map(|line| serde_json::from_slice::<Value>(line).unwrap()));
    }
    requests
}
