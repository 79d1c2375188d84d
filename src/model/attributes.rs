//! The attributes of spans and series. The agent and the in-process export both take them from here.

use super::{Operation, Place, names};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Integer(i64),
    Float(f64),
    Bool(bool),
    Text(&'a str),
}

pub type Attribute<'a> = (&'a str, Value<'a>);

/// A [`Place`] as people read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
}

/// What is known of one call.
pub struct CallFacts<'a> {
    pub operation: &'a Operation,
    pub location: &'a Location,
    pub peer: Option<u32>,
    pub bytes: Option<u64>,
    pub tag: Option<i32>,
    pub communicator: Option<&'a str>,
    pub thread: Option<u32>,
}

impl Value<'_> {
    pub fn count(number: u64) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

/// The attributes that have a value.
pub fn known<'a, const N: usize>(
    attributes: [(&'a str, Option<Value<'a>>); N],
) -> impl Iterator<Item = Attribute<'a>> + Clone {
    attributes.into_iter().filter_map(|(key, value)| Some((key, value?)))
}

pub fn integer(number: Option<impl Into<i64>>) -> Option<Value<'static>> {
    number.map(|number| Value::Integer(number.into()))
}

impl<'a> CallFacts<'a> {
    /// The span's attributes, with the program's own `fields`.
    pub fn attributes(
        &self,
        fields: impl Iterator<Item = Attribute<'a>>,
    ) -> impl Iterator<Item = Attribute<'a>> {
        self.of_site().chain(known(self.of_call())).chain(self.beside_ours(fields))
    }

    /// The attributes that all calls from the same site share.
    pub fn of_site(&self) -> impl Iterator<Item = Attribute<'a>> + Clone + use<'a> {
        let of_operation = known([
            (names::RUNTIME, Some(Value::Text(self.operation.runtime.name()))),
            (names::CATEGORY, Some(Value::Text(self.operation.category.name()))),
            (names::CLASS, self.operation.class.as_deref().map(Value::Text)),
        ]);
        of_operation.chain(self.location.attributes())
    }

    #[inline(always)]
    pub fn of_call(&self) -> [(&'a str, Option<Value<'a>>); 5] {
        [
            (names::PEER, integer(self.peer)),
            (names::BYTES, self.bytes.map(Value::count)),
            (names::TAG, integer(self.tag)),
            (names::COMMUNICATOR, self.communicator.map(Value::Text)),
            (names::THREAD, integer(self.thread)),
        ]
    }

    /// The program's fields, without those that have the name of one of rankspan's attributes.
    pub fn beside_ours(
        &self,
        fields: impl Iterator<Item = Attribute<'a>>,
    ) -> impl Iterator<Item = Attribute<'a>> {
        fields.filter(|(key, _)| {
            self.of_site().chain(known(self.of_call())).all(|(ours, _)| ours != *key)
        })
    }
}

impl Location {
    /// Converts a file and line. An address gives an empty location, since only the agent reads debug
    /// information.
    pub fn of(place: Place) -> Self {
        match place {
            Place::Source { file, line } => Self { file: Some(file), line, function: None },
            Place::Unknown | Place::Code { .. } => Self::default(),
        }
    }

    pub fn attributes(&self) -> impl Iterator<Item = Attribute<'_>> + Clone {
        known([
            (names::FILE, self.file.as_deref().map(Value::Text)),
            (names::LINE, integer(self.line)),
            (names::FUNCTION, self.function.as_deref().map(Value::Text)),
        ])
    }

    /// `halo.c:26`, or the function's name where there is no file.
    pub fn short(&self) -> Option<String> {
        let file = self.file.as_deref().and_then(|path| path.rsplit('/').next());
        match (file, self.line) {
            (Some(file), Some(line)) => Some(format!("{file}:{line}")),
            (Some(file), None) => Some(file.into()),
            (None, _) => self.function.as_deref().map(short_function),
        }
    }
}

const COPY_SUFFIXES: [&str; 6] =
    ["._omp_fn.", ".omp_outlined", ".constprop.", ".isra.", ".part.", ".cold"];

/// A C++ or Rust function's name without its arguments, its template's arguments and its return type.
pub fn short_function(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let (mut short, mut depth) = (String::new(), 0_u32);
    // An operator's own brackets are a part of its name.
    let (path, operator) = name.split_at(name.find("::operator").unwrap_or(name.len()));
    for character in path.chars() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    let mut words = short.split(' ').filter(|word| !["", "const", "&", "&&"].contains(word));
    let own = words.rfind(|word| !word.starts_with(['[', '.']) && !word.ends_with(']'));
    let operator = operator.rsplit_once('(').map_or(operator, |(name, _)| name);
    // A compiler names its copies of a function, and the bodies of its parallel regions, after it.
    let copy = |own: &str| COPY_SUFFIXES.iter().filter_map(|suffix| own.find(suffix)).min();
    let own = own.map(|own| &own[..copy(own).unwrap_or(own.len())]);
    own.map_or(name.clone(), |own| own.trim_start_matches("::").to_owned() + operator)
}

impl Operation {
    /// The attributes that identify an operation's series.
    pub fn attributes(&self) -> [Attribute<'_>; 3] {
        [
            (names::OPERATION, Value::Text(&self.name)),
            (names::RUNTIME, Value::Text(self.runtime.name())),
            (names::CATEGORY, Value::Text(self.category.name())),
        ]
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_short_name_has_no_arguments_of_either_kind() {
        let names = [
            ("void Foam::reduce<double, Foam::sumOp<double> >(double&, int) const", "Foam::reduce"),
            ("ns::Grid<3>::operator()(int)", "ns::Grid::operator()"),
            ("(anonymous namespace)::step(int) [clone .isra.0]", "step"),
            ("relax._omp_fn.0", "relax"),
            ("libapp.so+0x1a2b", "libapp.so+0x1a2b"),
        ];
        names.into_iter().for_each(|(long, short)| assert_eq!(super::short_function(long), short));
    }
}
