//! Ranks that make no progress.
