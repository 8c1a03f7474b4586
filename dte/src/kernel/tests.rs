//! Every kernel on every instruction set, against addresses worked out here.

use super::cpu::BASELINE_ONLY;
use super::*;
use crate::{Datatype, Element, View};

const GAP: u8 = 0xFF;

fn on_each_instruction_set(test: impl Fn()) {
    for baseline_only in [false, true] {
        BASELINE_ONLY.set(baseline_only);
        test();
    }
}

fn numbered(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8).collect()
}

fn bytes(len: usize) -> Datatype {
    Datatype::contiguous(len, &Datatype::of_element(Element::Byte)).unwrap()
}

/// Packs, unpacks and mirrors one item whose runs are `runs`, whole and in odd pieces.
fn check(datatype: &Datatype, runs: impl Iterator<Item = (usize, usize)>) {
    let places: Vec<usize> = runs.flat_map(|(at, len)| at..at + len).collect();
    let mut source = numbered(places.iter().max().unwrap() + 9);
    let stream: Vec<u8> = places.iter().map(|&at| source[at]).collect();
    let mut expected = vec![GAP; source.len()];
    places.iter().for_each(|&at| expected[at] = source[at]);

    for piece in [stream.len(), stream.len() / 3 + 1, 37] {
        let (mut packed, mut unpacked, mut mirrored) =
            (vec![GAP; stream.len()], vec![GAP; source.len()], vec![GAP; source.len()]);
        // SAFETY: each buffer holds one item.
        let [from, to, mirror] =
            [&mut source, &mut unpacked, &mut mirrored].map(|at| unsafe { View::new(at.as_mut_ptr(), datatype, 1) });
        for offset in (0..stream.len()).step_by(piece).rev() {
            let len = piece.min(stream.len() - offset);
            from.slice(offset, len).pack(&mut packed[offset..][..len]);
            to.slice(offset, len).unpack(&stream[offset..][..len]);
            mirror.slice(offset, len).copy_from(from.slice(offset, len));
        }
        assert!(packed == stream, "pack of {datatype:?} in pieces of {piece}");
        assert!(unpacked == expected, "unpack of {datatype:?} in pieces of {piece}");
        assert!(mirrored == expected, "copy of {datatype:?} in pieces of {piece}");
    }
}

#[test]
fn byte_copies_of_every_length_and_alignment() {
    let source = numbered(34_000);
    on_each_instruction_set(|| {
        for copy in [copy_bytes, copy_bytes_streaming] {
            let lengths = (0..600).chain((16_380..16_720).step_by(4)).chain([16_383, 16_385]);
            for (len, shift) in lengths.flat_map(|len| [0, 1, 16, 31, 32, 63].map(|shift| (len, shift))) {
                let mut target = vec![GAP; len + 200];
                let at = target.as_ptr().align_offset(64) + shift;
                // SAFETY: both ranges lie inside their arrays.
                unsafe { copy(target[at..].as_mut_ptr(), source[len..].as_ptr(), len) };
                let mut expected = vec![GAP; len + 200];
                expected[at..][..len].copy_from_slice(&source[len..][..len]);
                assert!(target == expected, "{len} bytes at {shift}");
            }
        }
    });
}

#[test]
fn strided_runs_of_every_length() {
    on_each_instruction_set(|| {
        for len in (1..=70).chain([127, 128, 129, 200, 512]) {
            for stride in [len + 1, 2 * len, 3 * len, 4 * len, len + 300] {
                let count = if len <= 8 { 211 } else { 11 };
                let datatype = Datatype::hvector(count, 1, stride as i64, &bytes(len)).unwrap();
                check(&datatype, (0..count).map(|i| (i * stride, len)));
            }
        }
    });
}

#[test]
fn tables_of_every_length_near_and_scattered() {
    on_each_instruction_set(|| {
        for len in (1..=70).chain([128, 129, 300]) {
            for leap in [1, 29] {
                let at: Vec<usize> = (0..67).map(|i| i * leap % 67 * (len + 40) + i % 3).collect();
                let displacements: Vec<i64> = at.iter().map(|&at| at as i64).collect();
                check(
                    &Datatype::hindexed_block(1, &displacements, &bytes(len)).unwrap(),
                    at.iter().map(|&at| (at, len)),
                );
            }
        }
    });
}

#[test]
fn repeated_patterns() {
    on_each_instruction_set(|| {
        for (unit, words) in [1, 3, 4, 8, 16, 100].into_iter().flat_map(|unit| (2..20).map(move |words| (unit, words)))
        {
            let at: Vec<usize> = (0..words).map(|word| (word + word * word / 3 + word.min(1)) * unit).collect();
            let displacements: Vec<i64> = at.iter().map(|&at| at as i64).collect();
            let (item, stride) =
                (Datatype::hindexed_block(unit, &displacements, &bytes(1)).unwrap(), at[words - 1] + 3 * unit);
            let runs = (0..41).flat_map(|i| at.iter().map(move |at| (i * stride + at, unit)));
            check(&Datatype::hvector(41, 1, stride as i64, &item).unwrap(), runs);
        }
    });
}

#[test]
fn records_of_every_mix_of_fields() {
    for mix in 0..6 * 5 * 5 {
        let counts = [(16, mix % 6), (8, mix / 6 % 5), (4, mix / 30), (5 + mix % 31, 1)];
        let lengths: Vec<usize> = counts.iter().flat_map(|&(len, count)| vec![len; count]).rev().collect();
        for lengths in [&lengths[..], &lengths[1..]].into_iter().filter(|lengths| !lengths.is_empty()) {
            let displacements: Vec<i64> = (0..lengths.len() as i64).map(|field| 40 * field).collect();
            let record = Datatype::hindexed(lengths, &displacements, &bytes(1)).unwrap();
            let runs =
                (0..9).flat_map(|i| lengths.iter().enumerate().map(move |(field, &len)| (700 * i + 40 * field, len)));
            check(&Datatype::hvector(9, 1, 700, &record).unwrap(), runs);
        }
    }
}

#[test]
fn transposes() {
    on_each_instruction_set(|| {
        for (len, step) in [(1, 1), (2, 2), (4, 4), (8, 8), (16, 16), (24, 24), (8, 16), (3, 63)] {
            for (rows, columns) in [(9, 2), (16, 16), (19, 131), (67, 7), (33, 50)] {
                let pitch = (columns * step + 8).max(64);
                let column = Datatype::hvector(rows, 1, pitch as i64, &bytes(len)).unwrap();
                let runs = (0..columns).flat_map(|column| (0..rows).map(move |row| (row * pitch + column * step, len)));
                check(&Datatype::hvector(columns, 1, step as i64, &column).unwrap(), runs);
            }
        }
    });
}
