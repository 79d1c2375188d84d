//! A call's further attributes, as the bytes that its text slots carry.
//!
//! Each field is the key's length (1 byte), the key, a type (1 byte) and the value: 8 bytes for a
//! number, 1 for a truth value, and for text a length (2 bytes) and then the text.

use crate::model::attributes::Value;

/// Longer text is cut, and ends in an ellipsis.
pub const LONGEST_TEXT: usize = 1024;
/// Once a call's fields take this many bytes, further ones are left out and counted.
const MAX_LIST_BYTES: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(pub(super) Vec<u8>);

/// The key of the field that counts those left out.
pub const DROPPED: &str = "rankspan.fields.dropped";

impl Fields {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn push(&mut self, key: &str, value: Value<'_>) {
        if self.0.len() < MAX_LIST_BYTES {
            self.append(key, value);
        } else {
            self.count_dropped();
        }
    }

    /// Like [`Fields::push`], for a key that may have a value already.
    pub fn replace(&mut self, key: &str, value: Value<'_>) {
        self.remove(key);
        self.push(key, value);
    }

    #[cold]
    fn count_dropped(&mut self) {
        let before = if let Some(Value::Integer(count)) = self.get(DROPPED) { count } else { 0 };
        self.remove(DROPPED);
        self.append(DROPPED, Value::Integer(before + 1));
    }

    fn remove(&mut self, key: &str) {
        let mut rest = &self.0[..];
        while let Some((found, _, after)) = split_first(rest) {
            if found == key {
                let range = self.0.len() - rest.len()..self.0.len() - after.len();
                self.0.drain(range);
                return;
            }
            rest = after;
        }
    }

    #[inline]
    fn append(&mut self, key: &str, value: Value<'_>) {
        let key = &key[..key.floor_char_boundary(255)];
        self.0.push(key.len() as u8);
        self.0.extend_from_slice(key.as_bytes());
        match value {
            Value::Integer(number) => self.append_typed(b'i', number.to_le_bytes()),
            Value::Float(number) => self.append_typed(b'f', number.to_le_bytes()),
            Value::Bool(truth) => self.append_typed(b'b', [truth.into()]),
            Value::Text(text) => {
                let kept = &text[..text.floor_char_boundary(LONGEST_TEXT)];
                let ending = if kept.len() < text.len() { "…" } else { "" };
                self.append_typed(b't', ((kept.len() + ending.len()) as u16).to_le_bytes());
                self.0.extend_from_slice(kept.as_bytes());
                self.0.extend_from_slice(ending.as_bytes());
            }
        }
    }

    #[inline]
    fn append_typed<const N: usize>(&mut self, kind: u8, bytes: [u8; N]) {
        self.0.push(kind);
        self.0.extend_from_slice(&bytes);
    }

    pub fn get(&self, key: &str) -> Option<Value<'_>> {
        self.iter().find(|(found, _)| *found == key).map(|(_, value)| value)
    }

    /// Stops at the first field that is cut short or damaged.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (key, value, after) = split_first(rest)?;
            rest = after;
            Some((key, value))
        })
    }
}

fn split_first(bytes: &[u8]) -> Option<(&str, Value<'_>, &[u8])> {
    let (&length, rest) = bytes.split_first()?;
    let (key, rest) = rest.split_at_checked(length.into())?;
    let (value, rest) = match rest.split_first()? {
        (b'i', rest) => {
            rest.split_first_chunk().map(|(n, r)| (Value::Integer(i64::from_le_bytes(*n)), r))?
        }
        (b'f', rest) => {
            rest.split_first_chunk().map(|(n, r)| (Value::Float(f64::from_le_bytes(*n)), r))?
        }
        (b'b', [truth, rest @ ..]) => (Value::Bool(*truth != 0), rest),
        (b't', [low, high, rest @ ..]) => {
            let (text, rest) = rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())?;
            (Value::Text(str::from_utf8(text).ok()?), rest)
        }
        _ => return None,
    };
    Some((str::from_utf8(key).ok()?, value, rest))
}
