//! Layouts of applications. Each has a function of the same name in `loops.c`.

use fastrand::Rng;
use oxcoll_dte::Order;

use crate::recipe::{Constructor, Recipe};

pub struct Layout {
    pub name: &'static str,
    pub recipe: Recipe,
    pub n: usize,
    pub list: Vec<i32>,
}

const INT: usize = 2;
const FLOAT: usize = 3;
const DOUBLE: usize = 4;
const COMPLEX: usize = 5;

fn named(index: usize) -> Recipe {
    Constructor::Named(index).alone()
}

fn vector(count: usize, length: usize, stride: usize, of: usize) -> Recipe {
    Constructor::Vector { count, length, stride: stride as i64, in_bytes: false }.of(named(of))
}

/// Two layers of a cube that has one layer of ghost cells.
fn face(edge: usize, axis: usize) -> Recipe {
    let subsizes = (0..3).map(|d| if d == axis { 2 } else { edge }).collect();
    Constructor::Subarray { sizes: vec![edge + 2; 3], subsizes, starts: vec![1; 3], order: Order::C }.of(named(DOUBLE))
}

/// An array of structs, of which the `(length, displacement, type)` fields are sent.
fn records(count: usize, extent: i64, fields: &[(usize, i64, usize)]) -> Recipe {
    let (lengths, displacements) = fields.iter().map(|field| (field.0, field.1)).unzip();
    let inner = fields.iter().map(|field| named(field.2)).collect();
    let record = Recipe { constructor: Constructor::Struct { lengths, displacements }, inner };
    Constructor::Contiguous(count).of(Constructor::Resized { lb: 0, extent }.of(record))
}

/// The left half of a matrix, column by column.
fn transpose(edge: usize, of: usize, size: i64) -> Recipe {
    Constructor::Vector { count: edge, length: 1, stride: size, in_bytes: true }.of(vector(edge, 1, 2 * edge, of))
}

/// `n` blocks of `length` values, one from every `spread` places, in order or not.
fn picked(name: &'static str, n: usize, length: usize, spread: i32, shuffled: bool, of: usize) -> Layout {
    let mut rng = Rng::with_seed(1);
    let mut list: Vec<i32> = (0..n as i32).map(|i| i * spread + rng.i32(0..spread)).collect();
    if shuffled {
        rng.shuffle(&mut list);
    }
    let displacements = list.iter().map(|&at| at as i64 * length as i64).collect();
    Layout { name, recipe: Constructor::IndexedBlock { length, displacements, in_bytes: false }.of(named(of)), n, list }
}

/// Blocks of one to four doubles. The list holds their starts, and then their lengths.
pub fn mesh_blocks(n: usize) -> Layout {
    let mut rng = Rng::with_seed(2);
    let lengths: Vec<usize> = (0..n).map(|_| rng.usize(1..5)).collect();
    let mut end = 0;
    let mut place = |&length: &usize| {
        end += rng.i64(1..5) + length as i64;
        end - length as i64
    };
    let displacements: Vec<i64> = lengths.iter().map(&mut place).collect();
    let list = displacements.iter().map(|&at| at as i32).chain(lengths.iter().map(|&length| length as i32)).collect();
    let recipe = Constructor::Indexed { lengths, displacements, in_bytes: false }.of(named(DOUBLE));
    Layout { name: "mesh_blocks", recipe, n, list }
}

/// Layouts of about `bytes` packed bytes each.
pub fn all(bytes: usize) -> Vec<Layout> {
    let regular = |name, n, recipe: &dyn Fn(usize) -> Recipe| Layout { name, recipe: recipe(n), n, list: Vec::new() };
    let edge = (bytes / 16).isqrt();
    vec![
        regular("every_other_double", bytes / 8, &|n| vector(n, 1, 2, DOUBLE)),
        regular("every_other_float", bytes / 4, &|n| vector(n, 1, 2, FLOAT)),
        regular("blocks", bytes / 512, &|n| vector(n, 64, 96, DOUBLE)),
        regular("face_x", edge, &|n| face(n, 2)),
        regular("face_y", edge, &|n| face(n, 1)),
        regular("face_z", edge, &|n| face(n, 0)),
        regular("particles", bytes / 32, &|n| records(n, 64, &[(3, 0, DOUBLE), (1, 48, DOUBLE)])),
        regular("mixed_fields", bytes / 40, &|n| records(n, 80, &[(3, 0, DOUBLE), (3, 48, FLOAT), (1, 72, INT)])),
        picked("particle_list", bytes / 24, 3, 5, false, DOUBLE),
        picked("mesh_nodes", bytes / 4, 1, 6, true, FLOAT),
        mesh_blocks(bytes / 20),
        regular("transpose_double", (bytes / 8).isqrt(), &|n| transpose(n, DOUBLE, 8)),
        regular("transpose_complex", edge, &|n| transpose(n, COMPLEX, 16)),
    ]
}
