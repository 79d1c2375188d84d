//! All stacks that have been seen, as one tree. A stack is a node of it.

use crate::stacks::sample::Frame;
use crate::symbols::Origin;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Beyond this many nodes, a sample's stack ends where it would need a new one.
const MOST_NODES: usize = 100_000;

/// The default is the empty stack.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct StackId(u32);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CallTree {
    frames: Vec<Arc<Frame>>,
    /// For the stack with the id `index + 1`: its caller's stack, and the index of its innermost frame.
    nodes: Vec<(StackId, u32)>,
    #[serde(skip)]
    frame_indices: FxHashMap<Arc<Frame>, u32>,
    #[serde(skip)]
    children: FxHashMap<(StackId, u32), StackId>,
}

impl StackId {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

impl CallTree {
    /// `frames` has the outermost first.
    pub fn insert(&mut self, frames: &[Arc<Frame>]) -> StackId {
        let mut stack = StackId::default();
        for frame in frames {
            let known =
                self.frame_indices.get(frame).and_then(|index| self.children.get(&(stack, *index)));
            stack = match known {
                Some(child) => *child,
                None if self.nodes.len() >= MOST_NODES => return self.other(stack),
                None => self.child(stack, frame),
            };
        }
        stack
    }

    fn child(&mut self, parent: StackId, frame: &Arc<Frame>) -> StackId {
        let index = *self.frame_indices.entry(frame.clone()).or_insert_with(|| {
            self.frames.push(frame.clone());
            self.frames.len() as u32 - 1
        });
        *self.children.entry((parent, index)).or_insert_with(|| {
            self.nodes.push((parent, index));
            StackId(self.nodes.len() as u32)
        })
    }

    fn other(&mut self, parent: StackId) -> StackId {
        self.child(parent, &Frame::named(Frame::OTHER, Origin::System))
    }

    /// A stack's caller and its innermost frame. A file may hold anything, so a caller must be older.
    fn split(&self, stack: StackId) -> Option<(StackId, &Arc<Frame>)> {
        let (parent, frame) =
            self.nodes.get(stack.index().checked_sub(1)?).filter(|it| it.0 < stack)?;
        Some((*parent, self.frames.get(*frame as usize)?))
    }

    /// The stack and all of its beginnings, shortest first, each with its innermost frame.
    fn path(&self, stack: StackId) -> Vec<(StackId, &Frame)> {
        let (mut path, mut next) = (Vec::new(), stack);
        while let Some((parent, frame)) = self.split(next) {
            path.push((std::mem::replace(&mut next, parent), &**frame));
        }
        path.reverse();
        path
    }

    /// Outermost first.
    pub fn frames(&self, stack: StackId) -> Vec<&Frame> {
        self.path(stack).into_iter().map(|(_, frame)| frame).collect()
    }

    pub fn innermost(&self, stack: StackId) -> Option<&Frame> {
        Some(self.split(stack)?.1)
    }

    /// The stack with [`Frame::OTHER`] in place of its innermost function.
    pub(super) fn shortened(&mut self, stack: StackId) -> StackId {
        let path = self.path(stack);
        let innermost = path.iter().rposition(|(_, frame)| frame.function != Frame::OTHER);
        let parent = innermost.and_then(|place| Some(path[place.checked_sub(1)?].0));
        self.other(parent.unwrap_or_default())
    }

    /// The beginning of `stack` whose functions `other` has too. The last of them may be at another line there.
    pub(super) fn common_part(&self, stack: StackId, other: StackId) -> StackId {
        let (mut common, pairs) =
            (StackId::default(), self.path(stack).into_iter().zip(self.path(other)));
        for ((id, own), (_, theirs)) in
            pairs.take_while(|((_, own), (_, theirs))| own.function == theirs.function)
        {
            common = id;
            if own != theirs {
                break;
            }
        }
        common
    }

    /// Adds one stack of another tree.
    pub(super) fn copy(&mut self, other: &Self, stack: StackId) -> StackId {
        let inward = std::iter::successors(other.split(stack), |(parent, _)| other.split(*parent));
        let frames = Vec::from_iter(inward.map(|(_, frame)| frame));
        frames.into_iter().rev().fold(StackId::default(), |parent, frame| self.child(parent, frame))
    }

    /// Adds all stacks of another tree. Gives their ids here, by their indices there.
    pub(super) fn merge(&mut self, other: &Self) -> Vec<StackId> {
        if self.children.is_empty() && !self.nodes.is_empty() {
            // A tree that was read from a file lacks its indices.
            self.frame_indices = self.frames.iter().cloned().zip(0..).collect();
            self.children = self.nodes.iter().copied().zip((1..).map(StackId)).collect();
        }
        let mut ids = vec![StackId::default()];
        for stack in (1..=other.nodes.len() as u32).map(StackId) {
            ids.push(
                other
                    .split(stack)
                    .map_or(ids[0], |(parent, frame)| self.child(ids[parent.index()], frame)),
            );
        }
        ids
    }
}
