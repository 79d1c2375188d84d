//! The memory that a rank writes and the agent reads. [`layout`] specifies it.
//!
//! The probe compiles this module with a bare `rustc`, so it uses `std` alone.

mod catalog;
pub mod clock;
pub mod current;
pub mod fields;
pub mod layout;
pub mod lending;
pub mod local;
mod mapping;
pub mod masks;
pub mod reader;
pub mod record;
mod ring;
pub mod selection;
mod system;
#[cfg(test)]
mod tests;
mod word;
pub mod writer;

pub use catalog::{Site, SiteDescription};
pub use mapping::{Capacity, Mapping};
