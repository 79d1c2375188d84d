//! Rules: which calls of a kept step become spans.
//!
//! `ranks=17; min-duration=1ms` is two rules. A call needs one rule all of whose conditions it meets.

use super::{Category, Operation, quantity, ranges::Ranges};
use std::{fmt, str::FromStr, time::Duration};

const LONGEST: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    text: String,
    rules: Vec<Vec<Condition>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Condition {
    Ranks(Ranges),
    /// Patterns in lower case. As in a mask, the last that matches decides, and `-` takes away.
    Operations(Vec<String>),
    MinDuration(Duration),
    MinSize(u64),
    /// Whether an access to the rank's own memory passes.
    Local(bool),
}

/// What rules ask about a call.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub rank: u32,
    pub operation: &'a Operation,
    pub duration: Duration,
    pub peer: Option<u32>,
    pub bytes: Option<u64>,
}

impl Rules {
    pub fn all() -> Self {
        Self { text: "all".into(), rules: Vec::new() }
    }

    pub fn admit_all(&self) -> bool {
        self.rules.is_empty()
    }

    #[inline]
    pub fn admit(&self, call: Candidate<'_>) -> bool {
        let is_met = |rule: &Vec<Condition>| rule.iter().all(|condition| condition.holds(call));
        self.admit_all() || self.rules.iter().any(is_met)
    }
}

impl Condition {
    fn holds(&self, call: Candidate<'_>) -> bool {
        match self {
            Self::Ranks(ranks) => ranks.contains(call.rank),
            Self::Operations(patterns) => {
                let name = call.operation.name.to_lowercase();
                let last = patterns.iter().rfind(|item| fits(item.trim_start_matches('-'), &name));
                last.map_or(patterns[0].starts_with('-'), |item| !item.starts_with('-'))
            }
            Self::MinDuration(least) => call.duration >= *least,
            Self::MinSize(least) => call.bytes.is_none_or(|bytes| bytes >= *least),
            Self::Local(passes) => *passes || !call.is_local_access(),
        }
    }
}

impl Candidate<'_> {
    fn is_local_access(self) -> bool {
        matches!(self.operation.category, Category::Get | Category::Put | Category::Atomic)
            && (self.peer == Some(self.rank) || self.operation.name.ends_with("_LOCAL"))
    }
}

/// `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let (first, last) = (parts.next().unwrap_or_default(), parts.next_back());
    let Some(last) = last else { return name == first };
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle
        .and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

impl FromStr for Rules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("rules may be {LONGEST} bytes long; use ranges and `*`"));
        }
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(Self::all());
        }
        let rules = text.split(';').filter(|rule| !rule.trim().is_empty());
        let rules = rules.map(parse_rule).collect::<Result<Vec<_>, _>>()?;
        if rules.is_empty() {
            return Err("no rule was given; use `all` for every call".into());
        }
        Ok(Self { text: text.trim().into(), rules })
    }
}

/// A value may hold spaces, so it reaches up to the word before the next `=`.
fn parse_rule(text: &str) -> Result<Vec<Condition>, String> {
    let malformed =
        || format!("`{}` is not a rule; write it like ranks=0-3 min-size=4KiB", text.trim());
    let (mut key, mut rest) = text.split_once('=').ok_or_else(malformed)?;
    let mut conditions = Vec::new();
    while let Some((between, after)) = rest.split_once('=') {
        let (value, next) = between.trim().rsplit_once(' ').ok_or_else(malformed)?;
        conditions.push(parse_condition(key, value)?);
        (key, rest) = (next, after);
    }
    conditions.push(parse_condition(key, rest)?);
    Ok(conditions)
}

fn parse_condition(key: &str, value: &str) -> Result<Condition, String> {
    let value = value.trim();
    match key.trim().to_ascii_lowercase().replace('_', "-").as_str() {
        "ranks" => value.parse().map(Condition::Ranks),
        "operations" => {
            let names = Vec::from_iter(value.split(',').map(|name| name.trim().to_lowercase()));
            match names.iter().any(String::is_empty) {
                true => Err(format!("`{value}` lacks a name; write it like MPI_Send,MPI_Wait*")),
                false => Ok(Condition::Operations(names)),
            }
        }
        "min-duration" => quantity::duration(value).map(Condition::MinDuration),
        "min-size" => quantity::size(value).map(Condition::MinSize),
        "local" => (value.to_ascii_lowercase().parse().map(Condition::Local))
            .map_err(|_| format!("`{value}` is neither true nor false, which `local` takes")),
        other => Err(format!(
            "a rule does not know `{other}`; use ranks, operations, min-duration, min-size or local"
        )),
    }
}

impl fmt::Display for Rules {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Runtime;

    type Meaning = fn(&Candidate<'_>) -> bool;

    /// Conditions, each with what it means, written apart from the parser.
    const CONDITIONS: [(&str, Meaning); 9] = [
        ("ranks=0-1,3", |call| call.rank != 2),
        ("RANKS = 2", |call| call.rank == 2),
        ("operations=mpi_send, my region", |call| call.operation.name.contains(['S', ' '])),
        ("operations=*PUT*,-*_local", |call| call.operation.name == "MPI_Put"),
        ("operations=-MPI_*", |call| !call.operation.name.starts_with("MPI")),
        ("min-duration=2 us", |call| call.duration.as_nanos() >= 2000),
        ("min_size=1KiB", |call| !matches!(call.bytes, Some(..1024))),
        ("local=true", |_| true),
        ("local=false", |call| match call.operation.name.as_str() {
            "MPI_Put" => call.peer != Some(call.rank),
            name => name != "PUT_LOCAL",
        }),
    ];

    #[test]
    fn a_call_needs_one_rule_whose_conditions_all_hold() {
        use Category::{P2p, Put, User};
        let operations =
            [("MPI_Send", P2p), ("MPI_Put", Put), ("PUT_LOCAL", Put), ("my region", User)].map(
                |(name, category)| Operation {
                    name: name.into(),
                    runtime: Runtime::Mpi,
                    category,
                    class: None,
                },
            );
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2_000 {
            let mut rules = vec![Vec::new(); random.usize(1..4)];
            for rule in &mut rules {
                (0..random.usize(1..4)).for_each(|_| rule.push(CONDITIONS[random.usize(..9)]));
            }
            let text = |rule: &Vec<(&str, _)>| Vec::from_iter(rule.iter().map(|of| of.0)).join(" ");
            let parsed: Rules = Vec::from_iter(rules.iter().map(text)).join(";").parse().unwrap();
            let call = Candidate {
                rank: random.u32(..4),
                operation: &operations[random.usize(..4)],
                duration: Duration::from_micros(random.u64(..4)),
                peer: random.bool().then(|| random.u32(..4)),
                bytes: random.bool().then(|| random.u64(1022..1026)),
            };
            let expected = rules.iter().any(|rule| rule.iter().all(|(_, holds)| holds(&call)));
            assert_eq!(parsed.admit(call), expected, "{parsed}");
        }
    }

    #[test]
    fn any_text_is_refused_or_reads_back_the_same() {
        let parts =
            ["ranks=", "operations=", "min-size=", "=", ";", " ", "-", ",", "*", "7", "é", "all"];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(8), 0);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..7)).map(|_| parts[random.usize(..12)]).collect();
            if let Ok(rules) = text.parse::<Rules>() {
                assert_eq!(rules.to_string().parse(), Ok(rules));
                accepted += 1;
            }
        }
        assert!(accepted > 500, "{accepted}");
    }

    #[test]
    fn a_mistake_is_named_with_what_is_accepted() {
        let error = |text: &str| text.parse::<Rules>().unwrap_err();
        assert!(error("rank=3").contains("`rank`; use ranks, operations"));
        assert!(error("ranks=3-1").contains("like 0-3,17"));
        assert!(error("min-duration=5").contains("such as 60s"));
    }
}
