//! What a fingerprint covers, name by name.
//!
//! A *dependency* is one name and its value. An *owner* is a function, class or module that has
//! dependencies. Here `kernel` and `helper` are owners; `kernel` has the dependency `helper`, which
//! *enters* the owner `helper`, and that has the dependency `cfg.N`:
//!
//! ```python
//! def helper(x): return x * cfg.N
//! def kernel(x): return helper(x) + 1
//! ```

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::contents::Contents;
use livescope_digest::{Digest, Fingerprint};

/// A fingerprint, and the dependencies that explain it.
///
/// The dependencies form a graph with the owners: [`Dependency::enters`] and [`Owner::reads`] are its
/// edges, and it starts at `target`. It may have cycles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The cache key.
    pub fingerprint: Fingerprint,
    /// The interpreter's minor version, such as `3.12`.
    pub python: String,
    /// The function or class that was given. It owns itself.
    pub target: Dependency,
    /// Everything read, owner by owner, nearest first.
    pub dependencies: Vec<Dependency>,
    /// The functions, classes and modules that were entered.
    pub owners: Vec<Owner>,
    /// What is inside the dependencies' values, as far as there is room to list it.
    #[serde(default)]
    pub contents: Vec<Contents>,
}

impl Manifest {
    /// Whether anything in it is opaque.
    pub fn is_blind(&self) -> bool {
        [&self.target].into_iter().chain(&self.dependencies).any(|dependency| dependency.opaque.is_some())
    }

    /// The dependencies that the fingerprint cannot fully see, the target included.
    pub fn opaque(&self) -> impl Iterator<Item = &Dependency> {
        self.distinct().filter(|dependency| dependency.opaque.is_some())
    }

    /// The dependencies whose insides the guard does not look at, the target included.
    pub fn unwatched(&self) -> impl Iterator<Item = &Dependency> {
        self.distinct().filter(|dependency| dependency.unwatched.is_some())
    }

    /// The owner of the dependency at this index in `dependencies`.
    pub fn owner_of(&self, index: usize) -> Option<&Owner> {
        let owner = self.owners.get(self.owners.partition_point(|owner| owner.reads.end <= index))?;
        owner.reads.contains(&index).then_some(owner)
    }

    /// The target, then the dependencies, without those that repeat a name, its owner and its value.
    pub fn distinct(&self) -> impl Iterator<Item = &Dependency> {
        self.distinct_indexed().map(|(_, entry)| entry)
    }

    /// The same, each with its index in `dependencies`. The target has none.
    #[doc(hidden)]
    pub fn distinct_indexed(&self) -> impl Iterator<Item = (Option<usize>, &Dependency)> {
        let mut seen = ahash::AHashSet::new();
        let dependencies = self.dependencies.iter().enumerate().map(|(index, entry)| (Some(index), entry));
        [(None, &self.target)].into_iter().chain(dependencies).filter(move |(_, entry)| {
            seen.insert((&entry.name, &entry.owner, entry.kind, entry.digest, &entry.unwatched))
        })
    }
}

/// A function, class or module that was entered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Its qualified name, which need not be unique.
    pub name: String,
    /// The digest of its own code, without what it reads.
    pub digest: Digest,
    /// Its dependencies, as indices into [`Manifest::dependencies`].
    #[serde(serialize_with = "crate::json::range_as_pair")]
    pub reads: std::ops::Range<usize>,
    /// The file that a function's code names, or that of a class's or module's module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The first line of a function.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

/// One name, and the value that it had.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dependency {
    /// The name as written, such as `cfg.N`.
    pub name: String,
    /// The qualified name of the function that reads it, or of the class or module that holds it.
    pub owner: String,
    /// Where the name comes from.
    pub kind: DependencyKind,
    /// A number, `True`, `False` or `None` as Python prints it; else a description such as `<list>`.
    pub value: String,
    /// The digest of the value. It covers the code of functions in it, but not what they read.
    pub digest: Digest,
    /// What in the value the fingerprint cannot see, if anything.
    pub opaque: Option<String>,
    /// What in the value the guard watches only by identity, if anything.
    pub unwatched: Option<String>,
    /// The definitions in the value, as indices into [`Manifest::owners`]. Those in a container that
    /// several dependencies share are listed for the first.
    pub enters: Vec<usize>,
    /// The line of its first read, in the [file](Owner::file) of its owner. A default or an annotation has
    /// its function's first line, and a member has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

/// Where a dependency's name comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DependencyKind {
    /// The function or class that was given.
    Target,
    /// A global, or a name that is not defined.
    Global,
    /// A builtin.
    Builtin,
    /// A variable of an enclosing function.
    Closure,
    /// The receiver, or a given argument.
    Parameter,
    /// An import inside the function.
    Import,
    /// A parameter's default.
    Default,
    /// The annotation of a parameter, a result or a field.
    Annotation,
    /// A member of a class or module that counts whole.
    Member,
}

impl DependencyKind {
    /// The word for it in manifests and in Python.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Target => "target",
            Self::Global => "global",
            Self::Builtin => "builtin",
            Self::Closure => "closure",
            Self::Parameter => "parameter",
            Self::Import => "import",
            Self::Default => "default",
            Self::Annotation => "annotation",
            Self::Member => "member",
        }
    }
}

impl fmt::Display for DependencyKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}
