//! Looks up the attributes of a resource, span or point.

use crate::export::wire::{KeyValue, Resource, any_value::Value};
use crate::model::{Category, Operation, Runtime, attributes::Location, names};
use crate::report::site::Site;

#[derive(Clone, Copy)]
pub struct Attributes<'a>(pub &'a [KeyValue]);

impl<'a> Attributes<'a> {
    pub fn of(resource: Option<&'a Resource>) -> Self {
        Self(resource.map_or(&[], |resource| &resource.attributes))
    }

    fn value(self, key: &str) -> Option<&'a Value> {
        self.0.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()
    }

    pub fn text(self, key: &str) -> Option<&'a str> {
        if let Value::StringValue(text) = self.value(key)? { Some(text) } else { None }
    }

    pub fn integer<T: TryFrom<i64>>(self, key: &str) -> Option<T> {
        if let Value::IntValue(number) = self.value(key)? {
            T::try_from(*number).ok()
        } else {
            None
        }
    }

    pub fn float(self, key: &str) -> Option<f64> {
        if let Value::DoubleValue(number) = self.value(key)? { Some(*number) } else { None }
    }

    pub fn is_true(self, key: &str) -> bool {
        self.value(key) == Some(&Value::BoolValue(true))
    }

    /// The site of the operation with this name.
    pub fn site(self, name: &str) -> Site {
        let file = self.text(names::FILE);
        let operation = Operation {
            name: name.into(),
            runtime: self.text(names::RUNTIME).and_then(Runtime::named).unwrap_or(Runtime::App),
            category: (self.text(names::CATEGORY).and_then(Category::named))
                .unwrap_or(Category::Internal),
            class: None,
        };
        let location = Location {
            file: file.map(Into::into),
            line: self.integer(names::LINE),
            // Metrics have it only where there is no file, and spans must give the same site.
            function: self.text(names::FUNCTION).filter(|_| file.is_none()).map(Into::into),
        };
        Site { operation, location }
    }
}
