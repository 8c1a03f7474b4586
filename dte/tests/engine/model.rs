//! The type map as the standard writes it: a list of every value. It shares no code with the engine.

use oxcoll_dte::{Distribution, Element, Order};

use crate::recipe::{Constructor, NAMED, Recipe};

#[derive(Clone, Default)]
pub struct TypeMap {
    /// Displacement and size of each value.
    pub values: Vec<(i64, i64)>,
    pub elements: Vec<Element>,
    /// The lower and upper bound markers, and the bounds of each copy of a type without them.
    markers: Vec<(i64, i64)>,
    plain: Vec<(i64, i64)>,
    alignment: i64,
    pub lb: i64,
    pub extent: i64,
}

/// The indices of an array in storage order.
fn indices(sizes: &[usize], order: Order) -> impl Iterator<Item = Vec<usize>> {
    (0..sizes.iter().product()).map(move |mut rest: usize| {
        let mut index = vec![0; sizes.len()];
        for step in 0..sizes.len() {
            let d = if order == Order::Fortran { step } else { sizes.len() - 1 - step };
            (index[d], rest) = (rest % sizes[d], rest / sizes[d]);
        }
        index
    })
}

impl TypeMap {
    pub fn of(recipe: &Recipe) -> TypeMap {
        TypeMap::built(&recipe.constructor, &recipe.inner.iter().map(TypeMap::of).collect::<Vec<_>>())
    }

    pub fn built(constructor: &Constructor, inner: &[TypeMap]) -> TypeMap {
        let mut map = TypeMap { alignment: 1, ..TypeMap::default() };
        let scale = |in_bytes: &bool| if *in_bytes { 1 } else { inner[0].extent };
        match constructor {
            Constructor::Named(index) => {
                let named = NAMED[*index];
                (map.values, map.elements, map.alignment) =
                    (named.fields.to_vec(), vec![named.element], named.alignment);
                map.plain.push((0, map.true_extent()));
            }
            Constructor::Dup => return inner[0].clone(),
            Constructor::Contiguous(count) => map.place(&inner[0], 0, *count),
            Constructor::Vector { count, length, stride, in_bytes } => {
                (0..*count as i64).for_each(|i| map.place(&inner[0], i * stride * scale(in_bytes), *length))
            }
            Constructor::Indexed { lengths, displacements, in_bytes } => {
                lengths.iter().zip(displacements).for_each(|(&n, at)| map.place(&inner[0], at * scale(in_bytes), n))
            }
            Constructor::IndexedBlock { length, displacements, in_bytes } => {
                displacements.iter().for_each(|at| map.place(&inner[0], at * scale(in_bytes), *length))
            }
            Constructor::Struct { lengths, displacements } => {
                (0..inner.len()).for_each(|i| map.place(&inner[i], displacements[i], lengths[i]))
            }
            Constructor::Subarray { sizes, subsizes, starts, order } => {
                map.select(&inner[0], sizes, *order, |d, i| (starts[d]..starts[d] + subsizes[d]).contains(&i))
            }
            Constructor::Darray { rank, dimensions, order } => {
                let grid: Vec<usize> = dimensions.iter().map(|dimension| dimension.processes).collect();
                let coordinates = indices(&grid, Order::C).nth(*rank).unwrap();
                let sizes: Vec<usize> = dimensions.iter().map(|dimension| dimension.size).collect();
                let owner = |d: usize, i: usize| match dimensions[d].distribution {
                    Distribution::Block(length) => i / length.unwrap_or(sizes[d].div_ceil(grid[d])),
                    Distribution::Cyclic(length) => i / length.unwrap_or(1) % grid[d],
                    Distribution::None => 0,
                };
                map.select(&inner[0], &sizes, *order, |d, i| owner(d, i) == coordinates[d])
            }
            Constructor::Resized { lb, extent } => {
                map.place(&inner[0], 0, 1);
                map.markers = vec![(*lb, lb + extent)];
            }
        }
        let bounds = if map.markers.is_empty() { &map.plain } else { &map.markers };
        map.lb = bounds.iter().map(|bounds| bounds.0).min().unwrap_or(0);
        map.extent = bounds.iter().map(|bounds| bounds.1).max().unwrap_or(0) - map.lb;
        let pads = matches!(constructor, Constructor::Struct { .. } | Constructor::Named(_)) && map.markers.is_empty();
        while pads && map.extent % map.alignment != 0 {
            map.extent += 1;
        }
        map
    }

    fn place(&mut self, inner: &TypeMap, displacement: i64, count: usize) {
        if inner.values.is_empty() && inner.markers.is_empty() {
            return;
        }
        for at in (0..count as i64).map(|i| displacement + i * inner.extent) {
            self.values.extend(inner.values.iter().map(|&(offset, size)| (at + offset, size)));
            self.elements.extend(&inner.elements);
            let bounds = if inner.markers.is_empty() { &mut self.plain } else { &mut self.markers };
            bounds.push((at + inner.lb, at + inner.lb + inner.extent));
            self.alignment = self.alignment.max(inner.alignment);
        }
    }

    fn select(&mut self, inner: &TypeMap, sizes: &[usize], order: Order, wanted: impl Fn(usize, usize) -> bool) {
        for (position, index) in indices(sizes, order).enumerate() {
            if index.iter().enumerate().all(|(d, &i)| wanted(d, i)) {
                self.place(inner, position as i64 * inner.extent, 1);
            }
        }
        self.markers = vec![(0, sizes.iter().product::<usize>() as i64 * inner.extent)];
    }

    pub fn size(&self) -> i64 {
        self.values.iter().map(|value| value.1).sum()
    }

    pub fn true_lb(&self) -> i64 {
        self.values.iter().map(|value| value.0).min().unwrap_or(0)
    }

    pub fn true_extent(&self) -> i64 {
        self.values.iter().map(|(at, size)| at + size).max().unwrap_or(0) - self.true_lb()
    }

    pub fn element(&self) -> Option<Element> {
        self.elements.first().copied().filter(|first| self.elements.iter().all(|element| element == first))
    }

    /// The displacement of every packed byte of `count` items.
    pub fn bytes(&self, count: usize) -> Vec<i64> {
        let values =
            (0..count as i64).flat_map(|i| self.values.iter().map(move |(at, size)| (i * self.extent + at, size)));
        values.flat_map(|(at, size)| at..at + size).collect()
    }
}
