//! Endpoints that are down, and disks that are full.
