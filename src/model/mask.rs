//! Masks: which operations become spans, and which are counted.
//!
//! A mask is a comma list such as `all,-lock,gasnet:L`. The last item that matches an operation
//! decides. A list that begins by taking something away starts from everything.

use super::{Category, Operation, Runtime, table};
use std::{fmt, str::FromStr};

/// The longest mask, in bytes. The buffer stores a mask as its text.
pub const LONGEST: usize = 1016;

#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    text: String,
    items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
struct Item {
    adds: bool,
    pattern: Pattern,
}

#[derive(Clone, Debug, PartialEq)]
enum Pattern {
    All,
    Category(Category),
    Runtimes(Vec<Runtime>),
    Classes(Vec<Runtime>, Vec<String>),
}

impl Mask {
    pub fn all() -> Self {
        Self { text: "all".into(), items: vec![Item { adds: true, pattern: Pattern::All }] }
    }

    pub fn nothing() -> Self {
        Self { text: "-all".into(), items: vec![Item { adds: false, pattern: Pattern::All }] }
    }

    pub fn admits(&self, operation: &Operation) -> bool {
        match self.items.iter().rfind(|item| item.pattern.matches(operation)) {
            Some(item) => item.adds,
            None => self.items.first().is_some_and(|first| !first.adds),
        }
    }
}

impl Pattern {
    fn matches(&self, operation: &Operation) -> bool {
        match self {
            Self::All => true,
            Self::Category(category) => operation.category == *category,
            Self::Runtimes(runtimes) => runtimes.contains(&operation.runtime),
            Self::Classes(runtimes, groups) => {
                let class = operation.class.as_deref().unwrap_or_default();
                runtimes.contains(&operation.runtime)
                    && groups.iter().any(|group| in_group(operation.runtime, class, group))
            }
        }
    }
}

/// MPICH has groups: `CH3` stands for `CH3_MSG` and its kin too.
fn in_group(runtime: Runtime, class: &str, group: &str) -> bool {
    match class.split_at_checked(group.len()) {
        Some((head, rest)) if head.eq_ignore_ascii_case(group) => {
            rest.is_empty() || (runtime == Runtime::Mpich && rest.starts_with('_'))
        }
        _ => false,
    }
}

impl FromStr for Mask {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("a mask may be {LONGEST} bytes long; name categories instead"));
        }
        let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
        let items = words.map(parse_item).collect::<Result<Vec<_>, _>>()?;
        if items.is_empty() {
            return Err("the mask is empty; use `all` for everything or `-all` for nothing".into());
        }
        Ok(Self { text: text.trim().into(), items })
    }
}

fn parse_item(word: &str) -> Result<Item, String> {
    let (adds, word) = word.strip_prefix('-').map_or((true, word), |rest| (false, rest.trim()));
    let pattern = match word.split_once(':') {
        Some((runtime, classes)) => parse_classes(parse_runtimes(runtime.trim())?, classes.trim())?,
        None if word.eq_ignore_ascii_case("all") => Pattern::All,
        None => match Category::named(word) {
            Some(category) => Pattern::Category(category),
            None => Pattern::Runtimes(parse_runtimes(word)?),
        },
    };
    Ok(Item { adds, pattern })
}

fn parse_runtimes(word: &str) -> Result<Vec<Runtime>, String> {
    if word.eq_ignore_ascii_case("gasp") {
        return Ok(table::GASP_MODELS.to_vec());
    }
    Runtime::named(word).map(|runtime| vec![runtime]).ok_or_else(|| {
        format!(
            "a mask does not know `{word}`; use `all`, a category ({}), a runtime ({}, gasp), \
             or a runtime's classes (gasnet:GPB, mpich:CH3)",
            Category::listed(),
            Runtime::listed()
        )
    })
}

fn parse_classes(runtimes: Vec<Runtime>, text: &str) -> Result<Pattern, String> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(Pattern::Runtimes(runtimes));
    }
    let runtime = runtimes[0];
    let groups: Vec<String> = match runtime {
        Runtime::Gasnet if !text.is_empty() => text.chars().map(String::from).collect(),
        _ => vec![text.into()],
    };
    let known = table::classes(runtime);
    let is_known = |group: &str| match known {
        [] => !group.is_empty(),
        _ if table::is_users_class(runtime, group) => true,
        _ => known.iter().any(|(class, _)| in_group(runtime, class, group)),
    };
    match groups.iter().find(|group| !is_known(group)) {
        None => Ok(Pattern::Classes(runtimes, groups)),
        Some(group) => {
            let names: Vec<_> = known.iter().map(|(class, _)| *class).chain(["all"]).collect();
            Err(format!("{} has no class `{group}`; use {}", runtime.name(), names.join(", ")))
        }
    }
}

impl fmt::Display for Mask {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    /// One operation of every class in the table.
    fn universe() -> Vec<Operation> {
        let of = |runtime| {
            table::classes(runtime).iter().map(move |&(class, category)| Operation {
                name: "op".into(),
                runtime,
                category,
                class: Some(class.into()),
            })
        };
        [Runtime::Gasnet, Runtime::Mpich, Runtime::Upc].into_iter().flat_map(of).collect()
    }

    fn admitted(mask: &str) -> BTreeSet<Operation> {
        let mask: Mask = mask.parse().unwrap();
        universe().into_iter().filter(|operation| mask.admits(operation)).collect()
    }

    fn classes(mask: &str) -> String {
        let names: BTreeSet<_> = admitted(mask).into_iter().filter_map(|op| op.class).collect();
        Vec::from_iter(names).join(" ")
    }

    #[test]
    fn items_name_categories_runtimes_and_classes() {
        assert_eq!(classes("gasnet:gPb"), "B G P");
        assert_eq!(classes(" Put , -GASP, -mpich"), "P");
        assert_eq!(classes("mpich:ch3,-transport"), "CH3_PROGRESS");
        assert_eq!(classes("gasp:GASP_UPC_LOCK"), "GASP_UPC_LOCK");
        assert_eq!(classes("-all"), "");
        assert_eq!(admitted("-lock"), admitted("all,-lock"));
    }

    #[test]
    fn a_list_is_the_unions_and_differences_of_its_items_from_left_to_right() {
        let words = ["all", "put", "lock", "gasnet", "mpich", "gasp", "gasnet:PL", "mpich:CH3"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let (mut text, mut expected) = ("-all".to_owned(), BTreeSet::new());
            for _ in 0..random.usize(1..6) {
                let word = words[random.usize(..words.len())];
                if random.bool() {
                    text += &format!(",{}", word.to_uppercase());
                    expected = &expected | &admitted(word);
                } else {
                    text += &format!(",-{word}");
                    expected = &expected - &admitted(word);
                }
            }
            assert_eq!(admitted(&text), expected, "{text}");
        }
    }

    #[test]
    fn any_text_is_refused_or_reads_back_the_same() {
        let parts = ["all", "-", ",", ":", " ", "gasnet", "mpich", "é", "G", "CH3", "app"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5_000 {
            let text: String = (0..random.usize(..7)).map(|_| parts[random.usize(..11)]).collect();
            if let Ok(mask) = text.parse::<Mask>() {
                assert_eq!(mask.to_string().parse(), Ok(mask));
            }
        }
    }

    #[test]
    fn a_mistake_is_named_with_what_is_accepted() {
        let error = |text: &str| text.parse::<Mask>().unwrap_err();
        assert!(error("puts").contains("`puts`") && error("puts").contains("p2p, get, put"));
        assert!(error("gasnet:GZ").contains("no class `Z`"));
        assert!(error(&"all,".repeat(300)).contains("1016 bytes"));
    }
}
