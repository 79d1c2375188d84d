//! The package, installed as users install it.
