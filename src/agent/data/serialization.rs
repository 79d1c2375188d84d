//! Lets digests hold the types of `model`, which cannot derive that, since the probe has no `serde`.

use crate::model::{Category, Direction, Operation, Runtime, attributes::Location, ranges::Ranges};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// Serializes a type as the plain value that `to` gives. `from` gives `None` for one that is invalid.
macro_rules! serialize_as {
    ($type:ty, |$own:ident| $to:expr, |$plain:tt: $plain_type:ty| $from:expr) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                let $own = self;
                $to.serialize(out)
            }
        }

        impl<'a> Deserialize<'a> for $type {
            fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
                let $plain = <$plain_type>::deserialize(input)?;
                $from.ok_or_else(|| {
                    D::Error::custom(concat!("it is not a valid ", stringify!($type)))
                })
            }
        }
    };
}

serialize_as!(Category, |it| *it as u8, |number: u8| Category::numbered(number));
serialize_as!(Runtime, |it| *it as u8, |number: u8| Runtime::numbered(number));
serialize_as!(Direction, |it| *it as u8, |number: u8| Direction::BOTH
    .get(usize::from(number))
    .copied());
serialize_as!(Ranges, |it| it.to_string(), |text: String| if text.is_empty() {
    Some(Ranges::default())
} else {
    text.parse().ok()
});
serialize_as!(Location, |it| (&it.file, it.line, &it.function), |(file, line, function): (
    Option<String>,
    Option<u32>,
    Option<String>
)| Some(Location {
    file,
    line,
    function
}));
serialize_as!(Operation, |it| (&it.name, it.runtime, it.category, &it.class), |(
    name,
    runtime,
    category,
    class,
): (
    String,
    Runtime,
    Category,
    Option<String>
)| {
    Some(Operation { name, runtime, category, class })
});
