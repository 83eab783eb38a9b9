//! How much code a look-up may run, and its result.

use std::fmt;
use std::str::FromStr;

/// The user code that reading an attribute may run. Each mode allows all that the one before does.
///
/// ```
/// use livescope_namespace::Evaluate;
///
/// assert_eq!("all".parse(), Ok(Evaluate::All));
/// assert_eq!(Evaluate::default().to_string(), "getattr");
/// assert!("everything".parse::<Evaluate>().is_err());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Evaluate {
    /// None.
    None,
    /// The `__getattr__` of modules and instances, but no property or other descriptor written in Python.
    #[default]
    Getattr,
    /// Whatever `getattr` runs.
    All,
}

impl Evaluate {
    /// The mode as users write it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Getattr => "getattr",
            Self::All => "all",
        }
    }
}

impl fmt::Display for Evaluate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Evaluate {
    type Err = UnknownEvaluate;

    fn from_str(text: &str) -> Result<Self, UnknownEvaluate> {
        let mut modes = [Self::None, Self::Getattr, Self::All].into_iter();
        modes.find(|mode| mode.as_str() == text).ok_or_else(|| UnknownEvaluate(text.to_owned()))
    }
}

/// The error for a string that is not an [`Evaluate`] mode.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(r#"evaluate must be "none", "getattr" or "all", not {0:?}"#)]
pub struct UnknownEvaluate(String);

/// The result of a look-up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lookup<V, E> {
    /// The value.
    Found(V),
    /// There is no such attribute or item.
    Missing,
    /// Finding the value would run code that is not allowed to run.
    RunsCode,
    /// The code that was allowed to run failed.
    Raised(E),
}

impl<V, E> Lookup<V, E> {
    /// The value, if there is one.
    pub fn found(self) -> Option<V> {
        match self {
            Self::Found(value) => Some(value),
            _ => None,
        }
    }

    /// Converts the value, if there is one.
    pub fn map<W>(self, convert: impl FnOnce(V) -> W) -> Lookup<W, E> {
        match self {
            Self::Found(value) => Lookup::Found(convert(value)),
            Self::Missing => Lookup::Missing,
            Self::RunsCode => Lookup::RunsCode,
            Self::Raised(error) => Lookup::Raised(error),
        }
    }
}

impl<V, E> From<Option<V>> for Lookup<V, E> {
    fn from(value: Option<V>) -> Self {
        value.map_or(Self::Missing, Self::Found)
    }
}
