//! A function of OpenSHMEM or of the coarray library that the probe exports.

use crate::model::pgas::Function;
use std::fmt::Write;

pub struct Wrapper {
    pub symbol: String,
    /// The name that users see.
    pub operation: String,
    pub function: Function,
    /// Whether it takes or gives a floating-point number.
    pub has_float: bool,
}

/// The source that `probe/pgas/entry.rs` includes.
pub fn entry_points(wrappers: &[Wrapper]) -> Result<String, std::fmt::Error> {
    let (mut source, mut names) = (String::from("entry_points! {\n"), String::new());
    for (number, Wrapper { symbol, operation, function, has_float }) in wrappers.iter().enumerate()
    {
        let interceptor = if *has_float { "intercept_with_float" } else { "intercept" };
        // Each field's value is a variant of the enum that is named as the field is.
        let mut literal = format!("{function:?}");
        for name in ["Runtime", "Category", "Role", "Group", "Peer", "Payload", "Flow"] {
            let field = format!("{}: ", name.to_lowercase());
            literal = literal.replace(&field, &format!("{field}{name}::"));
        }
        writeln!(source, "{number}, {symbol}, {interceptor}, {}, {literal};", names.len())?;
        write!(names, "{symbol}\0{operation}\0")?;
    }
    Ok(format!("{source}}}\nconst NAMES: &str = {names:?};\n"))
}
