//! The memory that a rank writes and the agent reads. [`layout`] specifies it.
//!
//! The probe compiles this module with a bare `rustc`, so it uses `std` alone.

pub mod budget;
mod capacity;
mod catalog;
pub mod clock;
pub mod current;
pub mod fields;
pub mod headroom;
pub mod layout;
pub mod local;
mod mapping;
pub mod masks;
pub mod reader;
pub mod record;
mod ring;
pub mod selection;
pub mod shared_writer;
mod site_description;
mod stack;
mod system;
#[cfg(test)]
mod tests;
pub mod thread_state;
mod word;
pub mod writer;

pub use capacity::Capacity;
pub use catalog::Site;
pub use mapping::Mapping;
pub use site_description::SiteDescription;
