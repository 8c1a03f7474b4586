//! Runs the ring under every ordering that the memory model allows: `make test-loom`.

use loom::sync::Arc;
use loom::thread::{spawn, yield_now};

use super::*;

const TAG: Tag = Tag { team: 7, sequence: 8, step: 9 };

/// Both ends of a channel of two cells, so that a third piece needs credit.
fn channel() -> (Producer, Consumer) {
    let credit: &AtomicU64 = Box::leak(Box::default());
    let cells: &[Cell] = Box::leak(Box::<[Cell; 2]>::default());
    let ring: *mut [u8] = vec![0; 256].leak();
    // SAFETY: the memory is zeroed and leaked, and these are its only two ends.
    unsafe { (Producer::new(Channel::new(credit, cells, ring)), Consumer::new(Channel::new(credit, cells, ring))) }
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => yield_now(),
        }
    }
}

#[test]
fn cells_are_read_after_they_are_written_and_before_they_are_reused() {
    const LENGTHS: [usize; 4] = [8, 100, 128, 48];
    loom::model(|| {
        let (mut producer, mut consumer) = channel();
        let sender = spawn(move || {
            for len in LENGTHS {
                let header = Header { tag: TAG, kind: Kind::Inline, last: true, len };
                eventually(|| producer.put(header, |payload| payload.fill(len as u8)).then_some(()));
            }
        });
        for len in LENGTHS {
            let piece = eventually(|| consumer.take(|header, payload| Some((header.tag, payload.to_vec()))));
            assert_eq!(piece, (TAG, vec![len as u8; len]));
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_chunk_is_rewritten_only_after_its_receipt() {
    loom::model(|| {
        let (mut producer, mut consumer) = channel();
        let lent = Arc::new((UnsafeCell::new(0), Receipt::default()));
        let borrowed = lent.clone();
        let sender = spawn(move || {
            for serial in 1..=2 {
                // SAFETY: loom fails the test if this races.
                lent.0.with_mut(|chunk| unsafe { *chunk = serial });
                assert!(producer.put(Header { tag: TAG, kind: Kind::Chunk, last: true, len: 0 }, |_| ()));
                eventually(|| lent.1.answer(serial));
            }
        });
        for serial in 1..=2 {
            eventually(|| consumer.take(|_, _| Some(())));
            // SAFETY: loom fails the test if this races.
            assert_eq!(borrowed.0.with(|chunk| unsafe { *chunk }), serial);
            borrowed.1.sign(serial, Answer::Read);
        }
        sender.join().unwrap();
    });
}
