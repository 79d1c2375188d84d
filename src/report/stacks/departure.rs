//! Finds the function in which one set of samples has more time than another.

use super::StackTime;
use crate::model::attributes::Location;
use crate::report::numbers::{largest, share};
use crate::report::words::percent;
use crate::stacks::Frame;
use crate::symbols::Origin;
use std::collections::BTreeMap;

/// The search goes on into a callee that has this share of the whole lead.
const LEAST_SHARE: f64 = 0.5;
/// A lead is no chance if it has this many samples, and is this many standard deviations large.
const LEAST_SAMPLES: u64 = 3;
const DEVIATIONS: f64 = 2.0;
/// The trees depart at a function of which the other side has this little, and this much less than of its caller.
const ABSENT: f64 = 0.1;
const SHARPER: f64 = 4.0;
/// A helper has this share of its time from other calls, and this share of its lead from one.
const OTHER_CALLS: f64 = 0.1;
const ONE_CALL: f64 = 0.8;

/// Samples, and the time that they stand for together. That is known exactly, which samples alone never are.
#[derive(Default)]
pub struct Side<'a> {
    pub stacks: Vec<StackTime<'a>>,
    pub seconds: f64,
}

pub struct Departure {
    /// With the line that has most of the lead.
    pub frame: Frame,
    pub caller: Option<String>,
    /// Of the whole lead.
    pub share: f64,
    /// The function further in that has most of it, if that is another.
    pub inner: Option<Frame>,
}

struct Item<'a> {
    /// The frames down to the innermost of the user's code, without those of the system between them.
    path: Vec<&'a Frame>,
    innermost: &'a Frame,
    sum: Sum,
}

/// Each for the side with more time, and for the other.
#[derive(Clone, Copy, Default)]
struct Sum {
    seconds: [f64; 2],
    samples: [u64; 2],
    variance: [f64; 2],
}

impl Sum {
    fn of<'a>(items: impl IntoIterator<Item = &'a &'a Item<'a>>) -> Self {
        items.into_iter().fold(Self::default(), |all, Item { sum, .. }| Self {
            seconds: [0, 1].map(|side| all.seconds[side] + sum.seconds[side]),
            samples: [0, 1].map(|side| all.samples[side] + sum.samples[side]),
            variance: [0, 1].map(|side| all.variance[side] + sum.variance[side]),
        })
    }

    fn lead(self) -> f64 {
        self.seconds[0] - self.seconds[1]
    }

    fn ratio(self) -> f64 {
        share(self.seconds[1], self.seconds[0])
    }

    fn is_significant(self, whole: Self) -> bool {
        let variance = |side: usize| {
            self.variance[side] * (1.0 - share(self.seconds[side], whole.seconds[side])).max(0.0)
        };
        self.samples[0] >= LEAST_SAMPLES
            && self.lead() > DEVIATIONS * (variance(0) + variance(1)).sqrt()
    }

    fn departs_from(self, caller: Self) -> bool {
        self.ratio() < ABSENT
            && SHARPER * self.ratio() < caller.ratio()
            && caller.samples[1] > LEAST_SAMPLES
    }
}

impl<'a> Side<'a> {
    pub fn sampled_seconds(&self) -> f64 {
        self.stacks.iter().map(|stack| stack.seconds).sum()
    }

    fn items(&self, side: usize) -> impl Iterator<Item = Item<'a>> {
        let scale = share(self.seconds, self.sampled_seconds());
        self.stacks.iter().filter_map(move |stack| {
            let own =
                &stack.frames[..Frame::own_position(&stack.frames).map_or(0, |place| place + 1)];
            let path =
                own.iter().copied().filter(|frame| frame.origin <= Origin::Library).collect();
            // Of the C library and of MPI, the call that the program made says more than what lies beneath it.
            let called = stack
                .frames
                .iter()
                .rposition(|frame| frame.origin <= Origin::Library)
                .map_or(0, |place| place + 1);
            let innermost = stack.runtime_call().or(stack
                .frames
                .get(called)
                .or(stack.frames.last())
                .copied())?;
            let (mut sum, seconds) = (Sum::default(), scale * stack.seconds);
            (sum.seconds[side], sum.samples[side]) = (seconds, stack.samples);
            sum.variance[side] = share(seconds * seconds, stack.samples as f64);
            Some(Item { path, innermost, sum })
        })
    }
}

type Items<'a> = Vec<&'a Item<'a>>;

/// Groups the items, and gives the group with the largest lead.
fn leading<'a, K: Ord>(
    items: &[&'a Item<'a>],
    key: impl Fn(&'a Item<'a>) -> Option<K>,
) -> Option<(K, Items<'a>)> {
    let mut groups: BTreeMap<K, Items<'a>> = BTreeMap::new();
    for (key, item) in items.iter().filter_map(|item| Some((key(item)?, *item))) {
        groups.entry(key).or_default().push(item);
    }
    let leads = groups.into_iter().map(|group| (Sum::of(&group.1).lead(), group));
    largest(leads.map(|(lead, group)| (group, lead))).map(|(group, _)| group)
}

/// Whether the function at this depth also serves other calls, which are not late. Then its caller says more.
fn is_helper(all: &[&Item<'_>], chosen: &[&Item<'_>], depth: usize) -> Option<bool> {
    let name = &chosen.first()?.path[depth].function;
    let everywhere =
        Sum::of(all.iter().filter(|item| item.path.iter().any(|frame| frame.function == *name)));
    let (_, from_one_call) = leading(chosen, |item| item.path.get(depth.checked_sub(1)?))?;
    let one = Sum::of(&from_one_call);
    let has_other_calls =
        (0..2).any(|side| one.seconds[side] < (1.0 - OTHER_CALLS) * everywhere.seconds[side]);
    Some(has_other_calls && one.lead() >= ONE_CALL * everywhere.lead())
}

impl Departure {
    /// `None` unless the samples show one function to hold half of the time that `more` has beyond `less`.
    pub fn find(more: &Side<'_>, less: &Side<'_>) -> Option<Self> {
        let all = Vec::from_iter(more.items(0).chain(less.items(1)));
        let all = Vec::from_iter(&all);
        let whole = Some(Sum::of(&all)).filter(|whole| whole.lead() > 0.0)?;
        let is_enough = |items: &Items<'_>| {
            let sum = Sum::of(items);
            sum.lead() >= LEAST_SHARE * whole.lead() && sum.is_significant(whole)
        };

        let (mut levels, mut has_departed): (Vec<Items<'_>>, _) = (Vec::new(), false);
        while !has_departed {
            let (depth, callers) = (levels.len(), levels.last().unwrap_or(&all));
            let callee = leading(callers, |item| Some(&item.path.get(depth)?.function));
            let Some((_, items)) = callee.filter(|(_, items)| is_enough(items)) else { break };
            has_departed = Sum::of(&items).departs_from(Sum::of(callers));
            levels.push(items);
        }
        // A function that is reached in many ways, or on several threads, has no one place in the tree.
        let anywhere = leading(&all, |item| Some(&item.path.last()?.function))
            .filter(|(_, items)| is_enough(items));
        if let Some((name, items)) = anywhere.filter(|_| !has_departed)
            && levels.last().is_none_or(|last| last[0].path[levels.len() - 1].function != *name)
        {
            return Self::at(&items, |item| item.path.len() - 1, whole);
        }
        while !has_departed && is_helper(&all, levels.last()?, levels.len() - 1) == Some(true) {
            levels.pop();
        }
        Self::at(levels.last()?, |_| levels.len() - 1, whole)
    }

    fn at(items: &[&Item<'_>], depth: impl Fn(&Item<'_>) -> usize, whole: Sum) -> Option<Self> {
        let (frame, lead) =
            (leading(items, |item| Some(item.path[depth(item)]))?.0, Sum::of(items).lead());
        let holds_most = |items: &Items<'_>| Sum::of(items).lead() >= LEAST_SHARE * lead;
        let caller = leading(items, |item| Some(&item.path[depth(item).checked_sub(1)?].function));
        let inner = leading(items, |item| Some(&item.innermost.function));
        let inner = inner.filter(|(name, items)| **name != frame.function && holds_most(items));
        Some(Self {
            frame: frame.clone(),
            caller: caller.filter(|(_, items)| holds_most(items)).map(|(name, _)| name.clone()),
            share: (lead / whole.lead()).min(1.0),
            inner: inner.and_then(|(_, items)| {
                Some(leading(&items, |item| Some(item.innermost))?.0.clone())
            }),
        })
    }

    pub fn location(&self) -> Location {
        self.frame.location()
    }

    /// `` 96% of it in `rebuild` (mesh.c:212), called from `step` ``
    pub fn phrase(&self) -> String {
        let caller = self.caller.as_ref().map(|name| format!(", called from `{name}`"));
        format!("{} of it in {}{}", percent(self.share), self.frame, caller.unwrap_or_default())
    }

    pub fn detail(&self) -> Option<String> {
        Some(format!(
            "Within `{}`, most of that is in {}.",
            self.frame.function,
            self.inner.as_ref()?
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stacks::Tag;

    /// A stack is written `main:1 step:2 = SAMPLES`, and stacks are divided by commas.
    fn place(more: &str, less: &str) -> Option<String> {
        let frame = |word: &str| {
            let (function, line) = word.split_once(':').unwrap();
            Frame {
                function: function.into(),
                file: Some("a.c".into()),
                line: line.parse().ok(),
                origin: Origin::Program,
            }
        };
        let stack = |text: &str| {
            let (frames, samples) = text.split_once(" = ").unwrap();
            (Vec::from_iter(frames.split_whitespace().map(frame)), samples.parse::<u64>().unwrap())
        };
        let parsed = [more, less].map(|side| Vec::from_iter(side.split(',').map(stack)));
        let [more, less] = parsed.each_ref().map(|stacks| Side {
            seconds: stacks.iter().map(|(_, samples)| *samples as f64).sum(),
            stacks: Vec::from_iter(stacks.iter().map(|(frames, samples)| StackTime {
                frames: frames.iter().collect(),
                tag: Tag::default(),
                samples: *samples,
                seconds: *samples as f64,
            })),
        });
        Departure::find(&more, &less).map(|found| found.phrase())
    }

    #[test]
    fn the_place_is_where_the_trees_part_and_not_a_helper_that_all_share() {
        let usual = "main:1 step:2 forces:3 dot:9 = 100";
        assert_eq!(
            place(&format!("{usual}, main:1 step:4 rebuild:5 dot:9 = 80"), usual).unwrap(),
            "100% of it in `rebuild` (a.c:5), called from `step`"
        );
        let with = |samples| format!("{usual}, main:1 step:4 sort:6 dot:9 = {samples}");
        assert_eq!(
            place(&with(150), &with(50)).unwrap(),
            "100% of it in `sort` (a.c:6), called from `step`"
        );
    }

    #[test]
    fn more_of_the_same_is_placed_in_the_innermost_function() {
        let with = |samples| format!("main:1 run:2 pairs:3 = {samples}");
        assert_eq!(
            place(&with(120), &with(100)).unwrap(),
            "100% of it in `pairs` (a.c:3), called from `run`"
        );
    }

    #[test]
    fn a_difference_that_chance_explains_names_only_what_holds_all_of_it() {
        let found = place("main:1 a:2 = 14, main:3 b:4 = 10", "main:1 a:2 = 10, main:3 b:4 = 10");
        assert_eq!(found.unwrap(), "100% of it in `main` (a.c:1)");
        assert_eq!(place("main:1 a:2 = 2", "main:1 a:2 = 1"), None);
    }
}
