//! The settings over time. The latest change of a key counts, whichever way it came.

use crate::model::settings::{Key, Settings};
use std::time::{Duration, Instant};

/// New values that are known to be good.
pub struct Change {
    values: Vec<(&'static Key, String)>,
    /// After this time, each key goes back to its earlier value.
    lasts: Option<Duration>,
}

impl Change {
    /// Validates new values, from whichever source. The error names the key and what it accepts.
    pub fn new<'a>(
        values: impl IntoIterator<Item = (&'a str, &'a str)>,
        lasts: Option<Duration>,
    ) -> Result<Self, String> {
        let check = |(name, value): (&str, &str)| {
            let key = Key::of_live(name)?;
            Settings::default()
                .set(key, value)
                .map_err(|error| format!("{}: {error}", key.name))?;
            Ok((key, value.into()))
        };
        Ok(Self { values: values.into_iter().map(check).collect::<Result<_, String>>()?, lasts })
    }
}

pub struct Schedule {
    permanent: Settings,
    /// Values that expire, oldest first, each with its end.
    temporary: Vec<(&'static Key, String, Instant)>,
    has_changed: bool,
}

impl Schedule {
    pub fn new(permanent: Settings) -> Self {
        Self { permanent, temporary: Vec::new(), has_changed: false }
    }

    pub fn add(&mut self, change: Change) {
        self.has_changed = true;
        for (key, value) in change.values {
            match change.lasts.and_then(|lasts| Instant::now().checked_add(lasts)) {
                Some(end) => self.temporary.push((key, value, end)),
                None => {
                    self.temporary.retain(|(other, ..)| *other != key);
                    let _ = self.permanent.set(key, &value);
                }
            }
        }
    }

    /// The settings in force, if they may have changed since the last call.
    pub fn take_update(&mut self) -> Option<Settings> {
        let has_expired =
            self.temporary.extract_if(.., |(.., end)| *end <= Instant::now()).count() > 0;
        (std::mem::take(&mut self.has_changed) || has_expired).then(|| {
            let mut settings = self.permanent.clone();
            self.temporary.iter().for_each(|(key, value, _)| _ = settings.set(key, value));
            settings
        })
    }

    /// The time left for each temporary value, oldest first.
    pub fn times_left(&self) -> impl Iterator<Item = (&'static Key, Duration)> {
        self.temporary
            .iter()
            .map(|(key, _, end)| (*key, end.saturating_duration_since(Instant::now())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temporary_value_ends_on_expiry_or_with_a_later_permanent_one() {
        let (mut schedule, hour) = (Schedule::new(Settings::default()), Duration::from_secs(3600));
        let mut sample_after = |value, lasts| {
            schedule.add(Change::new([("sample", value)], lasts).unwrap());
            schedule.take_update().unwrap().sample.to_string()
        };
        assert_eq!(sample_after("off", None), "off");
        assert_eq!(sample_after("auto", Some(hour)), "auto");
        assert_eq!(sample_after("all", Some(Duration::ZERO)), "auto");
        assert_eq!(sample_after("0.5", None), "0.5");
    }
}
