//! Keeps a work queue from overrunning.

/// The queues of a connection, which share one completion queue.
#[derive(Clone, Copy)]
pub enum Queue {
    RingSend,
    RingReceive,
    BulkSend,
    BulkReceive,
}

/// Counts the requests of one queue. They complete in order, so a completion stands for all before it, signalled or not.
pub struct Window {
    queue: Queue,
    pub depth: usize,
    pub posted: u64,
    pub completed: u64,
}

impl Window {
    pub fn new(queue: Queue, depth: usize) -> Window {
        Window { queue, depth, posted: 0, completed: 0 }
    }

    #[inline]
    pub fn room(&self) -> usize {
        self.depth - (self.posted - self.completed) as usize
    }

    /// Counts one more request, and returns its `wr_id`.
    #[inline]
    pub fn next_id(&mut self) -> u64 {
        assert!(self.room() > 0, "a work queue would overrun");
        self.posted += 1;
        self.posted << 2 | self.queue as u64
    }

    /// The queue of a `wr_id`, and how many of its requests have now completed.
    #[inline]
    pub fn decode(id: u64) -> (Queue, u64) {
        ([Queue::RingSend, Queue::RingReceive, Queue::BulkSend, Queue::BulkReceive][id as usize & 3], id >> 2)
    }
}
