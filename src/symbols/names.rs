//! A symbol's name as its language writes it.

use addr2line::gimli;

pub fn demangle(name: &str, language: Option<gimli::DwLang>) -> String {
    // gfortran writes a module's procedure as `__module_MOD_name`, and appends `_` to any other.
    if let Some((module, procedure)) =
        name.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_"))
    {
        return format!("{module}::{procedure}");
    }
    match language {
        Some(language) if language.static_string().is_some_and(|name| name.contains("Fortran")) => {
            name.strip_suffix('_').unwrap_or(name).into()
        }
        // A C function may have any name, such as `f`, which would pass for a mangled type.
        _ if name.starts_with("_Z") || name.starts_with("_R") => {
            addr2line::demangle_auto(name.into(), None).into()
        }
        _ => name.into(),
    }
}
