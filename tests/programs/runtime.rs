//! A runtime that uses every macro. It prints how many arguments were evaluated.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::time::Duration;
use tracing_subscriber::prelude::*;

unsafe extern "C" {
    fn dlsym(
        library: *mut c_void,
        name: *const c_char,
    ) -> Option<extern "C" fn(*const c_char, u64)>;
}

fn main() {
    tracing_subscriber::registry().with(rankspan::layer()).init();
    let evaluated = Cell::new(0);
    let noted = |number: u64| {
        evaluated.set(evaluated.get() + 1);
        number
    };
    let put = |bytes| rankspan::value!(gasnet, "P", "PUT_NB", noted(bytes), peer = 1);
    rankspan::set_source_line!("heat.upc", 42);
    {
        let _frozen = rankspan::freeze_source_line!();
        rankspan::set_source_line!("library.upc", 1);
        let _function = rankspan::function!(mpich, "PT2PT", "MPID_Send", tag = noted(7));
        put(8);
        rankspan::count!(gasnet, "X", "AMPOLL");
        rankspan::message!(mpich, "CH3", DEBUG, "connected to {}", noted(2));
        rankspan::message!(mpich, "CH3", TRACE, "too fine: {}", noted(0));
        // SAFETY: the name ends in a NUL, and the function takes a string and a number.
        if let Some(count) = unsafe { dlsym(std::ptr::null_mut(), c"rankspan_count".as_ptr()) } {
            count(c"from_c".as_ptr(), 1);
        }
    }
    rankspan::set_source_line!("heat.upc", 43);
    std::thread::sleep(Duration::from_millis(3));
    rankspan::time!(gasnet, "S", "WAIT_SYNCNB", Duration::from_millis(noted(2)));

    assert!(rankspan::set_mask("puts").is_err());
    rankspan::set_mask("-put").unwrap();
    put(16);
    rankspan::set_stats_mask("-gasnet:P").unwrap();
    put(32);
    assert_eq!([rankspan::mask(), rankspan::stats_mask()], ["-put", "-gasnet:P"]);
    rankspan::set_stats_mask("all").unwrap();
    put(64);
    println!("{}", evaluated.get());
}
