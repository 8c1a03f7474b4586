//! One rank's place in a tree.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Comm;
use crate::shape::Hierarchy;

pub struct Tree {
    pub parent: Option<usize>,
    /// The nearest, with the smallest subtree, comes first.
    pub children: SmallVec<[Child; 48]>,
}

#[derive(Clone, Copy)]
pub struct Child {
    rank: u32,
    ranks: u32,
}

impl Child {
    #[inline]
    pub fn rank(self) -> usize {
        self.rank as usize
    }

    /// The ranks of its subtree, in a plain k-nomial tree.
    #[inline]
    pub fn subtree(self) -> Range<usize> {
        self.rank()..self.rank() + self.ranks as usize
    }
}

/// Some ranks that form one tree or one level of it, numbered from 0.
struct Level<F> {
    size: usize,
    me: usize,
    root: usize,
    rank_of: F,
}

impl Tree {
    #[inline]
    fn new() -> Tree {
        Tree { parent: None, children: SmallVec::new() }
    }

    /// Blocks of 1, k, k², … consecutive ranks merge, each led by the root if it has it and otherwise by its first rank.
    /// So every subtree is consecutive, and taking the children in order keeps rank order, whatever the root.
    #[inline]
    pub fn knomial(comm: &Comm<'_>, root: usize, radix: usize) -> Tree {
        let mut tree = Tree::new();
        tree.add_knomial(Level { size: comm.size(), me: comm.rank(), root, rank_of: |rank| rank }, radix);
        tree
    }

    /// Each rank has `radix` children, counting round the ring from the root.
    #[inline]
    pub fn kary(comm: &Comm<'_>, root: usize, radix: usize) -> Tree {
        let mut tree = Tree::new();
        tree.add_kary(Level { size: comm.size(), me: comm.rank(), root, rank_of: |rank| rank }, radix);
        tree
    }

    /// A tree over this rank's node, from `root` if that is on it and otherwise from the node's first rank. It has a
    /// level for each cache, each NUMA domain and the node, or for a radix of 1 is one chain through them.
    pub fn inside_node(hierarchy: &Hierarchy, root: usize, radix: usize) -> Tree {
        let mut tree = Tree::new();
        if radix == 1 {
            tree.add_kary(ranks_level(hierarchy, hierarchy.node_positions(hierarchy.node()), root), 1);
            return tree;
        }
        tree.add_knomial(ranks_level(hierarchy, hierarchy.cache_positions(), root), radix);
        for bounds in [hierarchy.cache_bounds(), hierarchy.numa_bounds()] {
            if tree.parent.is_none() {
                tree.add_knomial(groups_level(hierarchy, bounds, root), radix);
            }
        }
        tree
    }

    /// `inside_node`, with the nodes' roots joined by a k-nomial tree, or for a radix of 1 by a chain.
    pub fn across_nodes(hierarchy: &Hierarchy, root: usize, radix: usize, node_radix: usize) -> Tree {
        let mut tree = Tree::inside_node(hierarchy, root, node_radix);
        if tree.parent.is_none() {
            let nodes = groups_level(hierarchy, hierarchy.node_bounds(), root);
            if radix == 1 { tree.add_kary(nodes, 1) } else { tree.add_knomial(nodes, radix) }
        }
        tree
    }

    /// The ranks of this one's subtree, in a plain k-nomial tree.
    #[inline]
    pub fn subtree(&self, rank: usize) -> Range<usize> {
        let subtrees = self.children.iter().map(|child| child.subtree());
        subtrees.fold(rank..rank + 1, |all, part| all.start.min(part.start)..all.end.max(part.end))
    }

    #[inline]
    fn add_knomial(&mut self, level: Level<impl Fn(usize) -> usize>, radix: usize) {
        let Level { size, me, root, rank_of } = level;
        let (mut start, mut span) = (me, 1);
        while span < size {
            let merged_span = span * radix;
            let merged = if radix & (radix - 1) == 0 { me & !(merged_span - 1) } else { me - me % merged_span };
            let end = size.min(merged + merged_span);
            let leader = if (merged..end).contains(&root) { root } else { merged };
            if leader != me {
                self.parent = Some(rank_of(leader));
                return;
            }
            let mut adopt = |first: usize| {
                self.children.push(Child { rank: rank_of(first) as u32, ranks: span.min(size - first) as u32 })
            };
            let (mut lower, mut upper) = (start, start + span);
            while lower > merged {
                lower -= span;
                adopt(lower);
            }
            while upper < end {
                adopt(upper);
                upper += span;
            }
            (start, span) = (merged, merged_span);
        }
    }

    #[inline]
    fn add_kary(&mut self, level: Level<impl Fn(usize) -> usize>, radix: usize) {
        let Level { size, me, root, rank_of } = level;
        let wrap = |index: usize| if index >= size { index - size } else { index };
        let from_root = wrap(me + size - root);
        if from_root > 0 {
            self.parent = Some(rank_of(wrap(root + (from_root - 1) / radix)));
        }
        let children = (from_root * radix + 1..size).take(radix).rev();
        self.children.extend(children.map(|child| Child { rank: rank_of(wrap(root + child)) as u32, ranks: 1 }));
    }
}

/// The ranks at `positions`, this one among them.
fn ranks_level(hierarchy: &Hierarchy, positions: Range<usize>, root: usize) -> Level<impl Fn(usize) -> usize> {
    let (start, root) = (positions.start, hierarchy.position(root));
    Level {
        size: positions.len(),
        me: hierarchy.own_position() - start,
        root: if positions.contains(&root) { root - start } else { 0 },
        rank_of: move |index| hierarchy.rank_at(start + index),
    }
}

/// The leaders of the groups between `bounds`: the root for its own group, and the first rank for the others.
fn groups_level<'a>(hierarchy: &'a Hierarchy, bounds: &'a [u32], root: usize) -> Level<impl Fn(usize) -> usize + 'a> {
    let size = bounds.len() - 1;
    let group_at = |position: usize| {
        bounds.partition_point(|&bound| bound as usize <= position).checked_sub(1).filter(|&group| group < size)
    };
    let root_group = group_at(hierarchy.position(root));
    Level {
        size,
        me: group_at(hierarchy.own_position()).expect("a rank is within its own bounds"),
        root: root_group.unwrap_or(0),
        rank_of: move |group| if Some(group) == root_group { root } else { hierarchy.rank_at(bounds[group] as usize) },
    }
}
