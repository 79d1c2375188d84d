//! The stacks of many ranks as one indented tree, in which equal beginnings stand once.

use crate::model::ranges::Ranges;
use crate::stacks::sample::Frame;
use crate::symbols::Origin;

const MOST_LINES: usize = 40;
/// A longer run of frames without a branch is cut in its middle.
const MOST_FRAMES_IN_A_ROW: usize = 10;

type RankStack<'a> = (u32, &'a [&'a Frame]);

/// From the program's start to the first call into a runtime or the C library.
fn worth_showing<'a>(stack: &'a [&'a Frame]) -> &'a [&'a Frame] {
    let stack = &stack[..Frame::runtime_position(stack).map_or(stack.len(), |entry| entry + 1)];
    let is_code = |frame: &&Frame| frame.origin != Origin::System;
    let end = stack.iter().rposition(is_code).map_or(0, |last| last + 2).min(stack.len());
    let end = if end == 0 { stack.len() } else { end };
    &stack[stack.iter().position(is_code).unwrap_or(0)..end]
}

/// The smallest groups come first, since a rank that is alone is the one to look at.
pub fn merge_stacks(stacks: &[(u32, Vec<&Frame>)]) -> Vec<String> {
    let mut lines = Vec::new();
    add_branches(
        stacks.iter().map(|(rank, stack)| (*rank, worth_showing(stack))).collect(),
        0,
        &mut lines,
    );
    if lines.len() > MOST_LINES {
        let more = lines.drain(MOST_LINES..).count();
        lines.push(format!("and {more} more lines"));
    }
    lines
}

fn add_branches(mut stacks: Vec<RankStack<'_>>, depth: usize, lines: &mut Vec<String>) {
    stacks.retain(|(_, stack)| !stack.is_empty());
    stacks.sort_by_key(|(rank, stack)| (stack[0], *rank));
    let mut groups = Vec::from_iter(stacks.chunk_by(|(_, a), (_, b)| a[0] == b[0]));
    groups.sort_by_key(|group| (group.len(), group[0].0));
    for group in groups {
        let first = group[0].1;
        let is_shared = |place: &usize| {
            group.iter().all(|(_, stack)| stack.get(*place) == Some(&first[*place]))
        };
        let shared = (0..first.len()).take_while(is_shared).count();
        let mut names = Vec::from_iter(first[..shared].iter().map(|frame| match frame.place() {
            Some(place) => format!("{} ({place})", frame.function),
            None => frame.function.clone(),
        }));
        if shared > MOST_FRAMES_IN_A_ROW {
            names.splice(2..shared + 3 - MOST_FRAMES_IN_A_ROW, ["…".into()]);
        }
        let ranks = Ranges::from_iter(group.iter().map(|(rank, _)| *rank));
        let plural = if group.len() == 1 { "" } else { "s" };
        lines.push(format!("{}rank{plural} {ranks}: {}", "  ".repeat(depth), names.join(" > ")));
        add_branches(
            group.iter().map(|(rank, stack)| (*rank, &stack[shared..])).collect(),
            depth + 1,
            lines,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_stacks_share_their_lines_and_the_odd_rank_comes_first() {
        let [start, main, step, spin, barrier, progress] = [
            ("_start", Origin::System),
            ("main", Origin::Program),
            ("step", Origin::Program),
            ("spin", Origin::Program),
            ("MPI_Barrier", Origin::Runtime),
            ("progress", Origin::Runtime),
        ]
        .map(|(name, origin)| Frame::named(name, origin));
        let of = |rank| {
            if rank == 2 {
                vec![&*start, &main, &step, &spin]
            } else {
                vec![&*start, &main, &step, &barrier, &progress]
            }
        };
        assert_eq!(
            merge_stacks(&[0, 1, 2, 3].map(|rank| (rank, of(rank)))),
            ["ranks 0-3: main > step", "  rank 2: spin", "  ranks 0-1,3: MPI_Barrier"]
        );
    }
}
