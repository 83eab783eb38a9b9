//! What a library counts as.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// The text that stands for a library's code in a key: `numpy 2.1.0`, or `python` for the standard library.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Release {
    text: Arc<str>,
    doubt: Option<Arc<str>>,
}

impl Release {
    /// The same release, for code that may really be another's. Its text differs, so that a result of that
    /// code is never stored under the key of the true release.
    pub fn doubted(&self, unknown: String) -> Self {
        Self { text: format!("{} (unsure)", self.text).into(), doubt: Some(unknown.into()) }
    }

    /// What cannot be told about the library, if anything.
    pub fn doubt(&self) -> Option<&str> {
        self.doubt.as_deref()
    }
}

impl From<&str> for Release {
    fn from(text: &str) -> Self {
        Self { text: text.into(), doubt: None }
    }
}

impl Deref for Release {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self)
    }
}
