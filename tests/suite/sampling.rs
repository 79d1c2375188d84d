//! Which steps are kept.
