//! Random constructor trees.

use fastrand::Rng;
use oxcoll_dte::{Dimension, Distribution, Order};

use crate::model::TypeMap;
use crate::recipe::{Constructor, NAMED, Recipe};

pub struct Generator {
    pub rng: Rng,
    /// Also make empty types and blocks, and negative and zero strides and extents.
    wild: bool,
}

impl Generator {
    pub fn new(seed: u64, wild: bool) -> Generator {
        Generator { rng: Rng::with_seed(seed), wild }
    }

    /// A type that is small enough to spell out.
    pub fn recipe(&mut self) -> Recipe {
        let depth = self.rng.usize(1..5);
        self.nested(depth)
    }

    fn nested(&mut self, depth: usize) -> Recipe {
        if depth == 0 {
            return Constructor::Named(self.rng.usize(..NAMED.len())).alone();
        }
        loop {
            let recipe = self.derived(depth);
            let map = TypeMap::of(&recipe);
            if map.size() < 6000 && map.extent.abs().max(map.true_extent()) < 100_000 && (self.wild || map.size() > 0) {
                return recipe;
            }
        }
    }

    fn count(&mut self, most: usize) -> usize {
        match self.rng.usize(..16) {
            0 if self.wild => 0,
            1..4 => self.rng.usize(1..=most),
            _ => self.rng.usize(1..=most.min(4)),
        }
    }

    /// The distance to the next block, after one of `length` in the same unit.
    fn step(&mut self, length: i64) -> i64 {
        match self.rng.usize(..10) {
            0 if self.wild => -length - self.rng.i64(0..3),
            1 if self.wild => self.rng.i64(-2..3),
            2..5 => length,
            5 => length + self.rng.i64(20..80),
            _ => length + self.rng.i64(1..6),
        }
    }

    fn displacements(&mut self, lengths: impl Iterator<Item = i64>) -> Vec<i64> {
        let regular = (self.rng.usize(..4) == 0).then(|| self.rng.i64(0..4));
        let mut next = self.rng.i64(-8..9);
        let mut displacements = Vec::new();
        for length in lengths {
            displacements.push(next);
            next += regular.map_or_else(|| self.step(length), |gap| length + gap);
        }
        if self.rng.usize(..8) == 0 {
            displacements.reverse();
        }
        displacements
    }

    fn derived(&mut self, depth: usize) -> Recipe {
        let inner = self.nested(depth - 1);
        let map = TypeMap::of(&inner);
        let most = (400 / map.values.len().max(1)).clamp(2, 80);
        let in_bytes = self.rng.bool();
        let unit = if in_bytes { map.extent } else { 1 };
        let (count, length) = (self.count(most), self.count(most / 2));
        let order = if self.rng.bool() { Order::C } else { Order::Fortran };
        let sizes: Vec<usize> = (0..self.rng.usize(1..4)).map(|_| self.rng.usize(1..=most.min(9))).collect();
        let constructor = match self.rng.usize(..14) {
            0 => Constructor::Dup,
            1 => Constructor::Contiguous(count),
            2..5 => Constructor::Vector { count, length, stride: self.step(length as i64 * unit), in_bytes },
            5 | 6 => {
                let lengths: Vec<usize> = (0..count).map(|_| self.count(most / 2)).collect();
                let displacements = self.displacements(lengths.iter().map(|&length| length as i64 * unit));
                Constructor::Indexed { lengths, displacements, in_bytes }
            }
            7 => {
                let displacements = self.displacements((0..count).map(|_| length as i64 * unit));
                Constructor::IndexedBlock { length, displacements, in_bytes }
            }
            8 | 9 => return self.structure(inner, depth),
            10 => {
                let subsizes: Vec<usize> = sizes.iter().map(|&size| self.rng.usize(1..=size)).collect();
                let starts = sizes.iter().zip(&subsizes).map(|(size, part)| self.rng.usize(..=size - part)).collect();
                Constructor::Subarray { sizes, subsizes, starts, order }
            }
            11 => {
                let dimensions: Vec<Dimension> = sizes.iter().map(|&size| self.dimension(size)).collect();
                let rank = self.rng.usize(..dimensions.iter().map(|dimension| dimension.processes).product::<usize>());
                Constructor::Darray { rank, dimensions, order }
            }
            // Columns that interleave, as in a transpose.
            12 => Constructor::Resized { lb: 0, extent: map.values.first().map_or(1, |value| value.1) },
            _ => Constructor::Resized { lb: self.rng.i64(-9..9), extent: self.step(map.extent) },
        };
        constructor.of(inner)
    }

    fn structure(&mut self, first: Recipe, depth: usize) -> Recipe {
        let mut inner = vec![first];
        for _ in 0..self.rng.usize(..5) {
            let depth = self.rng.usize(..depth);
            inner.push(if self.rng.usize(..4) == 0 { inner[0].clone() } else { self.nested(depth) });
        }
        let lengths: Vec<usize> = inner.iter().map(|_| self.count(8)).collect();
        let extents = inner.iter().zip(&lengths).map(|(member, &length)| TypeMap::of(member).extent * length as i64);
        let displacements = self.displacements(extents);
        Recipe { constructor: Constructor::Struct { lengths, displacements }, inner }
    }

    fn dimension(&mut self, size: usize) -> Dimension {
        let (processes, extra) = (self.rng.usize(1..4), self.rng.bool().then(|| self.rng.usize(..3)));
        let distribution = match self.rng.usize(..5) {
            0 => return Dimension { size, distribution: Distribution::None, processes: 1 },
            1 | 2 => Distribution::Block(extra.map(|extra| size.div_ceil(processes) + extra)),
            _ => Distribution::Cyclic(extra.map(|extra| 1 + extra)),
        };
        Dimension { size, distribution, processes }
    }
}
