//! The numbers that tune an algorithm.

use std::ops::RangeInclusive;

/// One of an algorithm's parameters.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub default: usize,
    pub range: RangeInclusive<usize>,
    pub help: &'static str,
    key: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Key {
    Radix,
    NodeRadix,
    Segment,
    Window,
    Host,
}

impl Parameter {
    pub(super) const fn radix(default: usize) -> Parameter {
        let help = "how many ranks meet in one round";
        Parameter { name: "radix", default, range: 2..=Parameters::MOST_RADIX, help, key: Key::Radix }
    }

    pub(super) const fn children(default: usize) -> Parameter {
        let help = "the children of each rank; 1 makes a chain";
        Parameter { name: "radix", default, range: 1..=Parameters::MOST_RADIX, help, key: Key::Radix }
    }

    pub(super) const fn leader_radix(default: usize) -> Parameter {
        let help = "the radix between nodes; 1 makes a chain or a ring";
        Parameter { name: "radix", default, range: 1..=Parameters::MOST_RADIX, help, key: Key::Radix }
    }

    pub(super) const fn node_radix(default: usize) -> Parameter {
        let help = "the radix at each level inside a node; 1 makes one chain through the node";
        Parameter { name: "node_radix", default, range: 1..=Parameters::MOST_RADIX, help, key: Key::NodeRadix }
    }

    /// The upper limit keeps a reduction's scratch small.
    pub(super) const fn segment(default: usize) -> Parameter {
        let help = "the bytes that go through the algorithm at a time";
        Parameter { name: "segment", default, range: 1..=16 << 20, help, key: Key::Segment }
    }

    pub(super) const fn window(default: usize) -> Parameter {
        let help = "how many peers a rank talks to at once";
        Parameter { name: "window", default, range: 1..=Parameters::MOST_WINDOW, help, key: Key::Window }
    }

    pub(super) const fn host() -> Parameter {
        let help = "1 gives the stage between nodes to the host's own collective, where the host can take it";
        Parameter { name: "host", default: 0, range: 0..=1, help, key: Key::Host }
    }

    /// Whether it counts bytes.
    pub fn is_size(&self) -> bool {
        self.key == Key::Segment
    }
}

/// A value for each of an algorithm's parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Parameters([u32; 5]);

impl Parameters {
    pub(crate) const MOST_RADIX: usize = 16;
    pub(crate) const MOST_WINDOW: usize = 16;

    pub(super) fn defaults(declared: &[Parameter]) -> Parameters {
        let mut values = Parameters::default();
        for parameter in declared {
            values.set(parameter, parameter.default);
        }
        values
    }

    pub fn get(&self, parameter: &Parameter) -> usize {
        self.value(parameter.key)
    }

    pub(super) fn set(&mut self, parameter: &Parameter, value: usize) {
        self.0[parameter.key as usize] = value as u32;
    }

    #[inline]
    fn value(&self, key: Key) -> usize {
        self.0[key as usize] as usize
    }

    #[inline]
    pub(crate) fn radix(&self) -> usize {
        self.value(Key::Radix)
    }

    #[inline]
    pub(crate) fn node_radix(&self) -> usize {
        self.value(Key::NodeRadix)
    }

    #[inline]
    pub(crate) fn segment(&self) -> usize {
        self.value(Key::Segment)
    }

    #[inline]
    pub(crate) fn window(&self) -> usize {
        self.value(Key::Window)
    }

    #[inline]
    pub(crate) fn host(&self) -> bool {
        self.value(Key::Host) != 0
    }
}
