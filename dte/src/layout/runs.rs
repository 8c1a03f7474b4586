//! Walks the runs of a window on a node.

use super::{Block, Loop, Node, Shape, seek};

/// The maximal runs of a window, as `(address, length)` in packed order.
///
/// It keeps no stack: at the end of an innermost list or loop it seeks the next from the root.
#[derive(Clone)]
pub(crate) struct Runs<'a> {
    address: usize,
    root: Option<&'a Node>,
    /// The packed offset that follows `ahead`, and that of the window's end.
    offset: usize,
    end: usize,
    /// The piece that was read to see whether it joins the run before it. Empty at the end.
    ahead: (usize, usize),
    leaf: Leaf<'a>,
}

/// The rest of an innermost list or loop.
#[derive(Clone)]
enum Leaf<'a> {
    Spent,
    Strided { address: usize, stride: i64, len: usize, left: usize },
    Table { base: usize, unit: usize, offsets: &'a [i32] },
    Blocks { base: usize, start: usize, blocks: &'a [Block] },
}

fn displaced(address: usize, by: i64) -> usize {
    address.wrapping_add(by as usize)
}

impl<'a> Runs<'a> {
    /// Without a root, the window is the `len` bytes at `address`.
    #[inline]
    pub fn new(address: usize, root: Option<&'a Node>, offset: usize, len: usize) -> Self {
        let mut runs = Runs { address, root, offset, end: offset + len, ahead: (address, len), leaf: Leaf::Spent };
        if root.is_some() {
            runs.ahead = runs.piece();
        }
        runs
    }

    #[inline]
    fn piece(&mut self) -> (usize, usize) {
        let Some(root) = self.root.filter(|_| self.offset < self.end) else { return (0, 0) };
        let (address, len) = self.leaf.next().unwrap_or_else(|| self.descend(root));
        let len = len.min(self.end - self.offset);
        self.offset += len;
        (address, len)
    }

    /// Finds the leaf that holds the next byte, and takes its first piece from there on.
    fn descend(&mut self, mut node: &'a Node) -> (usize, usize) {
        let (mut base, mut offset) = (self.address, self.offset);
        let (mut leaf, skip) = loop {
            match &node.shape {
                Shape::Run => break (Leaf::Strided { address: base, stride: 0, len: node.size, left: 1 }, offset),
                &Shape::Loop(Loop { stride, ref body, .. }) => {
                    let index = offset / body.size;
                    (base, offset) = (displaced(base, stride.wrapping_mul(index as i64)), offset % body.size);
                    if body.is_run() {
                        let left = node.size / body.size - index;
                        break (Leaf::Strided { address: base, stride, len: body.size, left }, offset);
                    }
                    node = body;
                }
                &Shape::Table { unit, ref offsets } => {
                    break (Leaf::Table { base, unit, offsets: &offsets[offset / unit..] }, offset % unit);
                }
                Shape::Blocks(blocks) => {
                    let (index, start) = seek(blocks, offset, |block| block.end);
                    break (Leaf::Blocks { base, start, blocks: &blocks[index..] }, offset - start);
                }
                Shape::Parts(parts) => {
                    let (index, start) = seek(parts, offset, |part| part.end);
                    (base, offset, node) = (displaced(base, parts[index].offset), offset - start, &parts[index].node);
                }
            }
        };
        let (address, len) = leaf.next().expect("the window lies inside its node");
        self.leaf = leaf;
        (address.wrapping_add(skip), len - skip)
    }
}

impl Leaf<'_> {
    #[inline]
    fn next(&mut self) -> Option<(usize, usize)> {
        match self {
            Leaf::Spent => None,
            Leaf::Strided { address, stride, len, left } => {
                *left = left.checked_sub(1)?;
                Some((std::mem::replace(address, displaced(*address, *stride)), *len))
            }
            Leaf::Table { base, unit, offsets } => Some((displaced(*base, *offsets.split_off_first()? as i64), *unit)),
            Leaf::Blocks { base, start, blocks } => {
                let block = blocks.split_off_first()?;
                Some((displaced(*base, block.offset), block.end - std::mem::replace(start, block.end)))
            }
        }
    }
}

impl Iterator for Runs<'_> {
    type Item = (usize, usize);

    #[inline]
    fn next(&mut self) -> Option<(usize, usize)> {
        let (address, mut len) = self.ahead;
        if len == 0 {
            return None;
        }
        loop {
            self.ahead = self.piece();
            if self.ahead.1 == 0 || self.ahead.0 != address.wrapping_add(len) {
                return Some((address, len));
            }
            len += self.ahead.1;
        }
    }
}
