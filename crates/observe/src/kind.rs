//! The kinds of outside input.

use serde::{Deserialize, Serialize};

/// A kind of outside input. Traces are stored, so add new kinds at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// Sockets.
    Network,
    /// Other programs, and processes that do not report what they read.
    Processes,
    /// Files and folders.
    Files,
    /// Environment variables.
    Environment,
    /// Today's date.
    Date,
    /// The global generators of random numbers.
    Random,
    /// Code that was imported by a computed name, or that ran in a worker. It cannot be trusted.
    Code,
}

impl Kind {
    /// The kinds that a user can vouch for.
    pub const TRUSTABLE: [Self; 6] =
        [Self::Network, Self::Processes, Self::Files, Self::Environment, Self::Date, Self::Random];

    /// The word for it in Python.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Network => "network",
            Self::Processes => "processes",
            Self::Files => "files",
            Self::Environment => "environment",
            Self::Date => "date",
            Self::Random => "random",
            Self::Code => "code",
        }
    }
}

/// A set of kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(u8);

impl Kinds {
    /// The empty set.
    pub const NONE: Self = Self(0);

    /// This set and one more kind.
    pub const fn with(self, kind: Kind) -> Self {
        Self(self.0 | 1 << kind as u8)
    }

    /// Whether the set has this kind.
    pub fn contains(self, kind: Kind) -> bool {
        self.with(kind) == self
    }
}
