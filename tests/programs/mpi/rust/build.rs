//! Links the program to rankspan's C library, if `RANKSPAN_LIBS` has the flags for that.

fn main() {
    println!("cargo::rerun-if-env-changed=RANKSPAN_LIBS");
    for flag in std::env::var("RANKSPAN_LIBS").unwrap_or_default().split_whitespace() {
        println!("cargo::rustc-link-arg={flag}");
    }
}
