//! How the node's processors make up its cores.

use crate::model::ranges::Ranges;

/// How many of the kernel's processors share one core.
pub fn processors_per_core() -> u64 {
    let path = "/sys/devices/system/cpu/cpu0/topology/thread_siblings_list";
    let siblings = std::fs::read_to_string(path).unwrap_or_default();
    siblings.trim().parse::<Ranges>().map_or(1, |list| list.count().max(1))
}
