//! How a library is written in a key.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::Required;

/// The text that stands for a library's code in a key: `python` for the standard library, or else the name and
/// version, with digests of the recorded files and of the requirements.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    text: Arc<str>,
    doubt: Option<Arc<str>>,
}

impl Release {
    /// Marks the release as uncertain. The text changes too, so that results of the uncertain code are never
    /// stored under the key of the real release.
    pub fn doubted(&self, unknown: String) -> Self {
        Self { text: format!("{} (unsure)", self.text).into(), doubt: Some(unknown.into()) }
    }

    /// The same release, on top of these requirements.
    pub fn requiring(&self, required: &Required) -> Self {
        match &required.digest {
            Some(digest) => Self { text: format!("{} requiring {digest}", self.text).into(), ..self.clone() },
            None => self.clone(),
        }
    }

    /// What is unknown about the library, if anything.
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
