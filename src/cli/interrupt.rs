//! Lets a long command finish its current work when the user ends it.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use std::sync::{Arc, atomic::AtomicBool};

/// A first signal sets the flag. A second one ends the process at once.
pub fn on_signal() -> std::io::Result<Arc<AtomicBool>> {
    let interrupt = Arc::default();
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        flag::register_conditional_default(signal, Arc::clone(&interrupt))?;
        flag::register(signal, Arc::clone(&interrupt))?;
    }
    Ok(interrupt)
}
